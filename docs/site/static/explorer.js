// FITS.frames is in the sliders' order, the last one varying fastest.
const explorer = document.getElementById("explorer");

function showFit() {
  let position = 0;
  for (const [name, stops] of Object.entries(FITS.stops)) {
    const slider = explorer.elements[name];
    slider.ariaValueText = slider.nextElementSibling.value = stops[slider.valueAsNumber];
    position = position * stops.length + slider.valueAsNumber;
  }
  document.getElementById("fit").innerHTML = FITS.frames[position].map((k) => FITS.lines[k]).join("");
}

for (const [name, stops] of Object.entries(FITS.stops)) {
  const slider = explorer.elements[name];
  slider.max = stops.length - 1;
  slider.value = stops.indexOf(Number(slider.dataset.start));
}
explorer.addEventListener("input", showFit);
showFit();
