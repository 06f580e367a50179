// Draws the timeline on a canvas, and zooms and pans it. Names reach the page only as text.
(() => {
  const canvas = document.getElementById("lanes");
  if (!canvas) return;
  const { length, series, names, lanes } = JSON.parse(document.getElementById("timeline-data").textContent);
  const [PITCH, HEIGHT, AXIS, SHORTEST_VIEW_NS, MOST_LETTERS] = [22, 18, 24, 200, 200];
  const pen = canvas.getContext("2d");
  const font = `12px ${getComputedStyle(canvas).fontFamily}`;
  let [from, to, gutter, width] = [0, length, 0, 1];

  // A block is five numbers: the gap before it, its length, its series, its name (-1 for merged work), percent busy.
  for (const lane of lanes) {
    let end = 0;
    lane.blocks = Array.from({ length: lane.numbers.length / 5 }, (_, index) => {
      const [gap, duration, kind, name, busy] = lane.numbers.slice(index * 5, index * 5 + 5);
      end += gap + duration;
      return { start: end - duration, end, kind, name: names[name], busy: busy / 100 };
    });
  }

  const unitOf = (ns) => [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => ns >= size) ?? [1, "ns"];
  const spell = (ns, precision = ns / 100) => {
    const [size, unit] = unitOf(ns);
    const decimals = Math.ceil(-Math.log10(Math.max(precision, 1) / size) - 1e-9);
    return `${(ns / size).toFixed(Math.max(0, decimals))} ${unit}`;
  };
  const place = (ns) => gutter + (Math.min(Math.max(ns, from), to) - from) / (to - from) * width;
  const timeAt = (event) => from + Math.max(0, event.offsetX - gutter) / width * (to - from);

  function firstEndingAfter(blocks, ns) {
    let [low, high] = [0, blocks.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (blocks[middle].end <= ns) low = middle + 1; else high = middle;
    }
    return low;
  }

  function drawAxis(bottom) {
    const least = (to - from) / width * 120;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((digit) => digit * power >= least);
    for (let tick = Math.ceil(from / step) * step; tick <= to; tick += step) {
      const label = tick > 0 ? spell(tick, step) : "0";
      const half = pen.measureText(label).width / 2;
      pen.fillStyle = "#e2e2e2";
      pen.fillRect(Math.round(place(tick)), 0, 1, bottom + 4);
      pen.fillStyle = "#5c5c5c";
      pen.fillText(label, Math.min(place(tick) - half, gutter + width - 2 * half), bottom + 14);
    }
  }

  function drawLane({ label, blocks }, floor) {
    pen.fillStyle = "#1a1a1a";
    pen.fillText(label, 0, floor - HEIGHT / 2, gutter - 8);
    // Blocks narrower than a pixel add up to one column, as high as the pixel is busy, in the colour of the longest.
    let column = { x: -1 };
    const flush = () => {
      if (column.x < 0) return;
      const height = Math.max(2, Math.min(1, column.busy) * HEIGHT);
      pen.fillStyle = series[column.kind].colour;
      pen.fillRect(column.x, floor - height, 1, height);
    };
    for (let index = firstEndingAfter(blocks, from); blocks[index]?.start < to; index++) {
      const { start, end, kind, name, busy } = blocks[index];
      const [left, size] = [place(start), place(end) - place(start)];
      if (size < 1) {
        if (Math.floor(left) !== column.x) {
          flush();
          column = { x: Math.floor(left), busy: 0, longest: -1 };
        }
        column.busy += size * busy;
        if (size > column.longest) Object.assign(column, { longest: size, kind });
        continue;
      }
      const height = Math.max(2, busy * HEIGHT);
      pen.fillStyle = series[kind].colour;
      pen.fillRect(left, floor - height, name ? size - Math.min(1.5, size / 12) : size, height);
      if (name && size > 40) {
        let text = name.slice(0, MOST_LETTERS);
        const share = (size - 10) / pen.measureText(text).width;
        if (share < 1) text = `${text.slice(0, Math.floor(text.length * share) - 1)}…`;
        pen.fillStyle = series[kind].ink;
        pen.fillText(text, left + 3, floor - HEIGHT / 2, size - 6);
      }
    }
    flush();
  }

  function show(start, span) {
    span = Math.min(length, Math.max(span, SHORTEST_VIEW_NS));
    from = Math.max(0, Math.min(start, length - span));
    to = from + span;
    const bottom = lanes.length * PITCH;
    canvas.style.height = `${bottom + AXIS}px`;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, (bottom + AXIS) * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font, textBaseline: "middle" });
    gutter = Math.min(canvas.clientWidth / 3, 10 + Math.max(...lanes.map((lane) => pen.measureText(lane.label).width)));
    width = Math.max(1, canvas.clientWidth - gutter);
    drawAxis(bottom);
    lanes.forEach((lane, row) => drawLane(lane, (row + 1) * PITCH - 2));
    document.getElementById("view").textContent = `${spell(span)} from ${spell(from, span / 100)}`;
  }

  const zoom = (factor, around = (from + to) / 2) => {
    factor = Math.max(factor, SHORTEST_VIEW_NS / (to - from));
    show(around - (around - from) * factor, (to - from) * factor);
  };
  const pan = (share) => show(from + (to - from) * share, to - from);
  const blockAt = (event) => {
    const blocks = lanes[Math.floor(event.offsetY / PITCH)]?.blocks ?? [];
    const reach = 2 * (to - from) / width;
    const block = blocks[firstEndingAfter(blocks, timeAt(event))];
    return event.offsetX >= gutter && block?.start <= timeAt(event) + reach ? block : undefined;
  };

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX / width);
    else zoom(2 ** Math.max(-1, Math.min(1, event.deltaY / (event.deltaMode ? 6 : 200))), timeAt(event));
  }, { passive: false });
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    if (event.buttons) return pan(-event.movementX / width);
    const block = blockAt(event);
    const what = block && (block.name ?? `merged work, ${Math.round(block.busy * 100)}% busy`);
    document.getElementById("pointed").textContent =
      block ? `${spell(block.end - block.start)} · ${series[block.kind].name} · ${what}` : "";
  });
  canvas.addEventListener("dblclick", (event) => {
    const block = blockAt(event);
    if (block) show(block.start - (block.end - block.start) / 10, (block.end - block.start) * 1.2);
  });
  canvas.addEventListener("keydown", (event) => {
    const [closer, further] = [() => zoom(0.5), () => zoom(2)];
    ({ "+": closer, "=": closer, "-": further, ArrowLeft: () => pan(-0.2), ArrowRight: () => pan(0.2) })[event.key]?.();
  });
  document.getElementById("zoom-in").addEventListener("click", () => zoom(0.5));
  document.getElementById("zoom-out").addEventListener("click", () => zoom(2));
  document.getElementById("zoom-all").addEventListener("click", () => show(0, length));
  addEventListener("resize", () => pan(0));
  show(0, length);
})();
