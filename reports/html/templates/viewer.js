// The viewer on a sample's page: two BokehJS plots with shared ranges. `viewerData` is written by viewer.py.
// Names are users' text, so they reach the page only as text nodes.
"use strict";

const SPOT_RADIUS = 0.52; // in units of the spacing
const MIN_RADIUS_PIXELS = 0.7; // smaller spots would look pale
const MIN_PICK_PIXELS = 10;
const ZOOM_STEP = 1.6;
const HEX_RADIX = 16;

const root = document.querySelector("#viewer");
const getControl = (name) => root.querySelector(`[name="${name}"]`);

/** Decode a result of `_encode_integers`. */
function decodeIntegers(text) {
  const [byteCount, base64] = text.split(":");
  const characters = atob(base64);
  const bytes = new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index));
  return new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[byteCount](bytes.buffer);
}

function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const spotX = Float64Array.from(decodeIntegers(viewerData.x));
const spotY = Float64Array.from(decodeIntegers(viewerData.y));
const sectionIndices = decodeIntegers(viewerData.sectionIndices);
const fadedMasks = viewerData.fadedMasks.map(decodeIntegers);
const hasSeveralSections = viewerData.sectionNames.length > 1;
const [frameWidth, frameHeight] = viewerData.size;
const annotation = viewerData.layers.find((layer) => layer.isAnnotation);
const getIndices = (layer) => (layer.decodedIndices ??= decodeIntegers(layer.indices));

// The items of the first menu: the annotation, each entry with its layers by K, and the image, which has no layer.
const choices = annotation ? [{ title: annotation.title, layers: [annotation] }] : [];
const resultLayers = viewerData.layers.filter((layer) => !layer.isAnnotation);
for (const [title, layers] of Map.groupBy(resultLayers, (layer) => layer.title)) choices.push({ title, layers });
if (viewerData.image) choices.push({ title: "Image", layers: [] });

// Both plots have the same aspect ratio, which is the frame's within limits. The y axis points down.
const aspectRatio = Math.min(Math.max(frameWidth / frameHeight, 0.8), 1.6);
const fullWidth = Math.max(frameWidth, frameHeight * aspectRatio) * (hasSeveralSections ? 1.15 : 1); // room for names
const xRange = new Bokeh.Range1d();
const yRange = new Bokeh.Range1d();

function setView(centreX, centreY, width) {
  const height = width / aspectRatio;
  xRange.setv({ start: centreX - width / 2, end: centreX + width / 2 });
  yRange.setv({ start: centreY + height / 2, end: centreY - height / 2 });
}

const resetView = () => setView(frameWidth / 2, frameHeight / 2, fullWidth);
const zoomView = (factor) =>
  setView((xRange.start + xRange.end) / 2, (yRange.start + yRange.end) / 2, (xRange.end - xRange.start) / factor);

/** One map, with its menus, its legend and the marker of the selected spot. */
class Pane {
  constructor(element, key, choiceIndex) {
    this.element = element;
    this.key = key;
    this.methodMenu = element.querySelector('[name="method"]');
    this.variantMenu = element.querySelector('[name="variant"]');
    this.marker = element.querySelector(".marker");
    this.methodMenu.append(...choices.map((choice) => new Option(choice.title)));
    this.methodMenu.selectedIndex = choiceIndex;
    this.methodMenu.addEventListener("change", () => this.showChoice());
    this.variantMenu.addEventListener("change", () => this.showLayer());
    const container = element.querySelector(".plot");
    for (const type of ["pointermove", "pointerdown"]) {
      container.addEventListener(type, (event) => pickSpot(event, container), { capture: true });
    }
    this.sectionLabels = hasSeveralSections ? viewerData.sectionBoxes.map(([name]) => createElement("span", name)) : [];
    container.append(...this.sectionLabels);
    this.createPlot();
  }

  get layer() {
    return choices[this.methodMenu.selectedIndex].layers[this.variantMenu.selectedIndex];
  }

  createPlot() {
    const panTool = new Bokeh.PanTool();
    const zoomTool = new Bokeh.WheelZoomTool({ maintain_focus: false, zoom_on_axis: false });
    this.plot = Bokeh.Plotting.figure({
      x_range: xRange,
      y_range: yRange,
      x_axis_type: null,
      y_axis_type: null,
      min_border: 0,
      outline_line_color: null,
      sizing_mode: "stretch_both",
      toolbar_location: null,
      tools: [panTool, zoomTool],
      active_drag: panTool,
      active_scroll: zoomTool,
      output_backend: viewerData.backend, // without WebGL, Bokeh falls back to a 2D canvas
    });
    if (viewerData.image) {
      const placement = { x: 0, y: 0, w: frameWidth, h: frameHeight, anchor: "top_left" };
      this.image = this.plot.image_url({ url: [viewerData.image], ...placement, level: "image", visible: false });
    }
    this.source = new Bokeh.ColumnDataSource({ data: { x: spotX, y: spotY, colour: new Uint32Array(spotX.length) } });
    this.spots = this.plot.circle({
      source: this.source,
      x: { field: "x" },
      y: { field: "y" },
      radius: this.computeRadius(),
      fill_color: { field: "colour" },
      line_color: null,
    });
  }

  /** The lower limit is rounded to a power of 2, because each new radius makes Bokeh index all spots again. */
  computeRadius() {
    const unitsPerPixel = (xRange.end - xRange.start) / (this.element.clientWidth || Infinity);
    return Math.max(SPOT_RADIUS * viewerData.spotSpacing, 2 ** Math.round(Math.log2(MIN_RADIUS_PIXELS * unitsPerPixel)));
  }

  /** Offer the layers of the chosen entry, and keep the K if that entry has it too. */
  showChoice() {
    const previousVariant = this.variant;
    const variants = choices[this.methodMenu.selectedIndex].layers.map((layer) => layer.variant);
    this.variantMenu.replaceChildren(...variants.map((variant) => new Option(variant)));
    this.variantMenu.selectedIndex = Math.max(variants.indexOf(previousVariant), 0);
    this.variantMenu.disabled = variants.length < 2;
    this.variantMenu.style.visibility = variants[0] ? "" : "hidden";
    this.showLayer();
  }

  showLayer() {
    const { layer } = this;
    this.variant = layer?.variant || this.variant;
    if (layer) this.source.data = { x: spotX, y: spotY, colour: computeColours(layer) };
    const items = (layer?.names ?? []).map((name, index) => {
      const swatch = createElement("i");
      swatch.style.background = layer.colours[index];
      return createElement("li", swatch, name);
    });
    this.key.querySelector(".legend").replaceChildren(...items);
    const details = [layer?.details, fadedMasks[layer?.fadedMask] && "pale spots were not scored"];
    this.key.querySelector(".note").textContent = details.filter(Boolean).join(" · ");
    this.updateImage();
    describeSpot();
  }

  updateImage() {
    const isOverImage = Boolean(getControl("over-image")?.checked);
    if (this.image) this.image.visible = isOverImage || !this.layer;
    this.spots.visible = Boolean(this.layer);
    this.spots.glyph.fill_alpha = isOverImage ? getControl("opacity").valueAsNumber : 1;
  }
}

/** Return each spot's colour as 0xRRGGBBAA. */
function computeColours(layer) {
  const channels = layer.colours.map((colour) => colour.match(/\w\w/g).map((digits) => parseInt(digits, HEX_RADIX)));
  const packColours = (opacity) =>
    channels.map((rgb) => rgb.reduce((packed, value) => 256 * (packed + Math.round(255 - opacity * (255 - value))), 0));
  const palettes = [packColours(1), packColours(viewerData.fadedOpacity)];
  const fadedMask = fadedMasks[layer.fadedMask];
  return Uint32Array.from(getIndices(layer), (index, spot) => palettes[fadedMask?.[spot] ?? 0][index] + 255);
}

let panes = [];
let selectedSpot = -1;
const readout = root.querySelector("output");
const prompt = readout.textContent;

/** Select the spot nearest to the pointer, or none if the pointer is off the tissue. */
function pickSpot(event, container) {
  if (event.type === "pointermove" && event.buttons) return; // the map is being dragged
  const box = container.getBoundingClientRect();
  const unitsPerPixel = (xRange.end - xRange.start) / box.width;
  const x = xRange.start + (event.clientX - box.left) * unitsPerPixel;
  const y = yRange.end + ((event.clientY - box.top) * (yRange.start - yRange.end)) / box.height;
  let nearestSquaredDistance = Math.max(viewerData.spotSpacing, MIN_PICK_PIXELS * unitsPerPixel) ** 2;
  selectedSpot = -1;
  for (let spot = 0; spot < spotX.length; spot++) {
    const squaredDistance = (spotX[spot] - x) ** 2 + (spotY[spot] - y) ** 2;
    if (squaredDistance < nearestSquaredDistance) [nearestSquaredDistance, selectedSpot] = [squaredDistance, spot];
  }
  describeSpot();
  moveOverlays();
}

function describeSpot() {
  if (selectedSpot < 0) return readout.replaceChildren(prompt);
  const shownLayers = panes.filter((pane) => !pane.element.hidden).map((pane) => pane.layer);
  const facts = [...new Set([annotation, ...shownLayers].filter(Boolean))].map((layer) => [
    [layer.title, layer.variant].filter(Boolean).join(", "),
    layer.names[getIndices(layer)[selectedSpot]],
  ]);
  if (hasSeveralSections) facts.unshift(["Section", viewerData.sectionNames[sectionIndices[selectedSpot]]]);
  readout.replaceChildren(...facts.map(([title, name]) => createElement("span", `${title}: `, createElement("b", name))));
}

/** Position the markers and the sections' names. As glyphs, they would repaint all spots when the pointer moves. */
function moveOverlays() {
  const formatFraction = (length, range) => `${(100 * length) / Math.abs(range.end - range.start)}%`;
  const moveElement = (element, x, y) => {
    element.style.left = formatFraction(x - xRange.start, xRange);
    element.style.top = formatFraction(y - yRange.end, yRange);
  };
  for (const { marker, sectionLabels } of panes) {
    marker.hidden = selectedSpot < 0;
    moveElement(marker, spotX[selectedSpot], spotY[selectedSpot]);
    for (const [index, label] of sectionLabels.entries()) {
      const [, left, top, right] = viewerData.sectionBoxes[index];
      moveElement(label, (left + right) / 2, top);
      label.style.maxWidth = formatFraction(right - left, xRange);
    }
  }
}

function updateRadii() {
  for (const pane of panes) pane.spots.glyph.radius = pane.computeRadius();
}

function updateLayout() {
  const hasTwoMaps = getControl("two-maps").checked;
  root.classList.toggle("single", !hasTwoMaps);
  panes[1].element.hidden = panes[1].key.hidden = !hasTwoMaps;
  updateRadii();
  describeSpot();
}

function updateImages() {
  getControl("opacity").disabled = !getControl("over-image").checked;
  for (const pane of panes) pane.updateImage();
}

async function startViewer() {
  root.style.setProperty("--aspect-ratio", aspectRatio);
  resetView();
  const keys = root.querySelectorAll(".key");
  panes = [...root.querySelectorAll(".pane")].map(
    (element, index) => new Pane(element, keys[index], Math.min(index, choices.length - 1)),
  );
  for (const pane of panes) pane.showChoice();
  for (const range of [xRange, yRange]) range.change.connect(moveOverlays);
  xRange.change.connect(updateRadii);
  moveOverlays();
  getControl("zoom-in").addEventListener("click", () => zoomView(ZOOM_STEP));
  getControl("zoom-out").addEventListener("click", () => zoomView(1 / ZOOM_STEP));
  getControl("reset").addEventListener("click", resetView);
  getControl("two-maps").addEventListener("change", updateLayout);
  for (const name of ["over-image", "opacity"]) getControl(name)?.addEventListener("input", updateImages);

  // Models that two plots share must be in one document.
  const bokehDocument = new Bokeh.Document();
  for (const pane of panes) bokehDocument.add_root(pane.plot);
  const canvases = [...root.querySelectorAll(".canvas")];
  await Bokeh.embed.add_document_standalone(bokehDocument, root, canvases);
  root.dataset.state = "ready";
}

startViewer();
