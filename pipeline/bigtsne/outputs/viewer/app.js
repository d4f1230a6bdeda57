// Labels and ids are users' text: they enter the page only through textContent.
const $ = (id) => document.getElementById(id);
const MOST_PIXELS = 4096, MOST_CORNERS = 500, HOVER_PIXELS = 8;

function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

const address = (name, query) => `${name}?${new URLSearchParams({ axes: $("axes").value, ...query })}`;

async function ask(name, query = {}) {
  try {
    const reply = await fetch(address(name, query));
    if (!reply.ok) throw new Error(await reply.text());
    $("trouble").textContent = "";
    return await (name === "image" ? reply.blob() : reply.json());
  } catch (error) {
    $("trouble").textContent = `Is bigtsne view still running? ${error.message}`;
    throw error;
  }
}

// One request at a time; of those that come meanwhile, only the last is made.
function latestOnly(work) {
  let busy = false, next = null;
  return async (...args) => {
    next = args;
    if (busy) return;
    busy = true;
    try {
      while (next) {
        const now = next;
        next = null;
        await work(...now);
      }
    } finally {
      busy = false;
    }
  };
}

const x = new Bokeh.Range1d(), y = new Bokeh.Range1d();
const wheel = new Bokeh.WheelZoomTool({ zoom_on_axis: false });
const whole = new Bokeh.ResetTool({ description: "Whole map" });
const selectors = [new Bokeh.BoxSelectTool({ renderers: [] }), new Bokeh.LassoSelectTool({ renderers: [], continuous: false })];
const plot = Bokeh.Plotting.figure({
  x_range: x, y_range: y, x_axis_type: null, y_axis_type: null, sizing_mode: "stretch_both", min_border: 0,
  tools: [new Bokeh.PanTool(), wheel, ...selectors, whole], reset_policy: "event_only", outline_line_color: null,
});
Object.assign(plot.toolbar, { logo: null, active_scroll: wheel });

const source = (data) => new Bokeh.ColumnDataSource({ data });
const field = (name) => ({ field: name });
const image = source({ url: [], x: [], y: [], w: [], h: [] }), region = source({ x: [], y: [] }), mark = source({ x: [], y: [] });
plot.image_url({ url: field("url"), x: field("x"), y: field("y"), w: field("w"), h: field("h"), anchor: "top_left", source: image });
plot.patch({ x: field("x"), y: field("y"), source: region, fill_alpha: 0.08, fill_color: "black", line_color: "black" });
plot.scatter({ x: field("x"), y: field("y"), source: mark, size: 20, fill_alpha: 0, line_color: "black", line_width: 2 });

let about = await ask("about");
const view = await Bokeh.Plotting.show(plot, "#map");
const frame = () => view.frame.bbox;
const unitsPerPixel = () => (x.end - x.start) / frame().width;

// Both axes always have one scale.
function look(centreX, centreY, unit) {
  const [across, up] = [unit * frame().width / 2, unit * frame().height / 2];
  x.setv({ start: centreX - across, end: centreX + across });
  y.setv({ start: centreY - up, end: centreY + up });
}

function lookAtAll() {
  const [left, right, bottom, top] = about.bounds;
  look((left + right) / 2, (bottom + top) / 2, (right - left) / Math.min(frame().width, frame().height));
}

const redraw = latestOnly(async () => {
  await new Promise(requestAnimationFrame); // the two ranges change one after the other
  const bounds = [x.start, x.end, y.start, y.end], { width, height } = frame();
  const density = Math.min(devicePixelRatio, MOST_PIXELS / Math.max(width, height));
  const size = [width, height].map((length) => Math.floor(length * density));
  if (!(bounds[0] < bounds[1] && bounds[2] < bounds[3] && Math.min(...size) > 0)) return;
  const url = URL.createObjectURL(await ask("image", { bounds, size, label: $("label").value })), [old] = image.data.url;
  image.data = { url: [url], x: [bounds[0]], y: [bounds[3]], w: [bounds[1] - bounds[0]], h: [bounds[3] - bounds[2]] };
  setTimeout(() => URL.revokeObjectURL(old), 5000);
  Object.assign($("map").dataset, { bounds, drawn: Number($("map").dataset.drawn ?? 0) + 1 });
});

async function recolour() {
  redraw();
  const label = $("label").value, { lines, limits, ramp } = await ask("legend", { label });
  if (label !== $("label").value) return;
  $("legend").replaceChildren(...lines.map(({ text, colour, rows }) => {
    const line = element("li"), dot = element("i");
    dot.style.background = colour ?? "none";
    line.append(dot, element("span", text), element("small", rows?.toLocaleString("en")));
    return line;
  }));
  $("bar").hidden = !limits;
  if (limits) {
    $("bar").firstChild.style.background = `linear-gradient(to right, ${ramp})`;
    $("bar").querySelectorAll("span").forEach((end, at) => (end.textContent = Number(limits[at].toPrecision(3))));
  }
}

const describe = (row) => [row.id, ...row.labels.map(([name, value]) => `${name}: ${value}`)].join("\n");

let pointer = null;
const hover = latestOnly(async (place) => {
  const row = await ask("nearest", { place, reach: HOVER_PIXELS * unitsPerPixel() });
  $("tip").hidden = !row || !pointer;
  if ($("tip").hidden) return;
  $("tip").textContent = describe(row);
  $("tip").style.left = `${Math.min(pointer.x + 14, innerWidth - $("tip").offsetWidth)}px`;
  $("tip").style.top = `${Math.min(pointer.y + 14, innerHeight - $("tip").offsetHeight)}px`;
});

async function select({ geometry, final }) {
  if (!final) return;
  const { x0, x1, y0, y1 } = geometry, box = geometry.type === "rect";
  const thin = (values) => Array.from(values).filter((_, at) => at % Math.ceil(values.length / MOST_CORNERS) === 0);
  const [xs, ys] = box ? [[x0, x1, x1, x0], [y0, y0, y1, y1]] : [thin(geometry.x), thin(geometry.y)];
  if (xs.length < 3) return;
  const corners = xs.flatMap((value, at) => [value, ys[at]]);
  region.data = { x: xs, y: ys };
  $("selected").textContent = `${(await ask("count", { corners })).toLocaleString("en")} rows selected.`;
  Object.assign($("download"), { hidden: false, href: address("ids.csv", { corners }) });
}

$("search").onsubmit = async (event) => {
  event.preventDefault();
  const row = await ask("find", { id: $("wanted").value });
  $("found").textContent = !row ? "No row has that id." : describe(row) + (row.place ? "" : "\nThis row was skipped.");
  mark.data = { x: row?.place ? [row.place[0]] : [], y: row?.place ? [row.place[1]] : [] };
  const close = (about.bounds[1] - about.bounds[0]) / frame().width * Math.min(Math.sqrt(2000 / about.rows), 1);
  if (row?.place) look(...row.place, Math.min(unitsPerPixel(), close));
};

$("axes").onchange = async () => {
  about = await ask("about");
  region.data = { x: [], y: [] };
  mark.data = { x: [], y: [] };
  lookAtAll();
  redraw();
};

document.title = $("title").textContent = about.title;
$("rows").textContent = `${about.rows.toLocaleString("en")} rows`;
$("views").hidden = about.axes < 3;
$("label").append(...about.labels.map((name, at) => new Option(name, at)), new Option("nothing", -1));
$("label").onchange = recolour;
$("map").onmousemove = (event) => (pointer = { x: event.clientX, y: event.clientY });
$("map").onmouseleave = () => ([pointer, $("tip").hidden] = [null, true]);
plot.on_event("mousemove", (event) => Number.isFinite(event.x + event.y) && hover([event.x, event.y]));
plot.on_event("selectiongeometry", select);
plot.on_event("reset", lookAtAll);
lookAtAll();
for (const range of [x, y]) range.change.connect(() => redraw());
const keepScale = () => look((x.start + x.end) / 2, (y.start + y.end) / 2, (y.end - y.start) / frame().height);
for (const length of ["inner_width", "inner_height"]) plot.properties[length].change.connect(keepScale);
recolour();
