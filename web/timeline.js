// Lanes over time, by module, thread or CPU. Dragging selects a span, and a lane's name selects it.

/**
 * `layers` holds microseconds by paint and step, `cores` the sum by step, and `seconds` how long
 * the lane was sampled in each step.
 * @typedef {{key: number | null, layers: Map<Paint, Float64Array>, seconds: number[],
 *   cores: number[], mean: number}} Lane
 * @typedef {{dimension: Dimension, column: number[],
 *   name: (key: number) => string}} LaneKind
 */

/** @type {Record<string, LaneKind>} */
const LANE_KINDS = {
  Modules: {dimension: 'module', column: data.cellPayers, name: moduleName},
  Subsystems: {dimension: 'subsystem', column: subsystems.cells, name: (key) => subsystems.names[key]},
  Threads: {dimension: 'task', column: data.cellTasks, name: taskName},
  CPUs: {dimension: 'cpu', column: data.cellCpus, name: (cpu) => `CPU ${cpu}`},
};

// As in the style sheet.
const MARKS_HEIGHT = 20;
const ALL_HEIGHT = 48;
const LANE_HEIGHT = 24;
const AXIS_HEIGHT = 20;

/** Idle time is known only where nothing was left out. */
const knowsIdle = () => !coverage.scoped && SAMPLED && data.filters.length === 0 &&
                        [state.module, state.task, state.subsystem, state.syscall].every(
                          (key) => key === null);

/**
 * @param {number | null} key
 * @param {Map<Paint, Float64Array>} layers
 * @param {number[]} seconds
 * @returns {Lane}
 */
function laneOf(key, layers, seconds) {
  const times = seconds.map((_, step) => [...layers.values()].reduce((sum, l) => sum + l[step], 0));
  const [first, last] = state.span ?? [0, seconds.length];
  /** @param {number[]} values */
  const inSpan = (values) => values.slice(first, last + 1).reduce((sum, value) => sum + value, 0);
  const cores = times.map((time, step) => (seconds[step] > 0 ? time / 1e6 / seconds[step] : NaN));
  return {key, layers, seconds, cores, mean: inSpan(times) / 1e6 / inSpan(seconds) || 0};
}

/**
 * The lane of all that is selected, and then the others.
 * @param {LaneKind} kind
 * @param {number} most
 */
function gatherLanes({dimension, column}, most) {
  const others = {...state, span: null, [dimension]: null};
  const sampledCpus = new Set(data.steps.flatMap((step) => Object.keys(step.cpus).map(Number)));
  /** @type {Map<number, number>} */
  const sums = new Map(dimension === 'cpu' ? [...sampledCpus].map((cpu) => [cpu, 0]) : []);
  eachCell(others, (each) => {
    sums.set(column[each], (sums.get(column[each]) ?? 0) + data.cellAmounts[each]);
  });
  sums.delete(-1);
  const keys = [...sums].sort((a, b) => b[1] - a[1]).map(([key]) => key)
    .filter((key, place) => place < most || key === state[dimension]);
  if (dimension === 'cpu') keys.sort((a, b) => a - b);

  /** @type {Map<number | null, Map<Paint, Float64Array>>} */
  const layers = new Map([null, ...keys].map((key) => [key, new Map()]));
  /** @param {number | null} key @param {number} each */
  function add(key, each) {
    const own = layers.get(key);
    const paint = modulePaints[cellBuiltins[each] || data.cellPayers[each]];
    if (own === undefined) return;
    const layer = own.get(paint) ?? new Float64Array(data.steps.length);
    own.set(paint, layer);
    layer[data.cellSteps[each]] += data.cellAmounts[each];
  }
  eachCell(others, (each) => add(column[each], each));
  eachCell({...state, span: null}, (each) => add(null, each));
  const lanes = [...layers].map(([key, own]) => laneOf(key, own, data.steps.map(
    (step) => (dimension === 'cpu' && key !== null ? (step.cpus[key] ?? 0) / 1000 : step.seconds))));
  return {lanes, hidden: sums.size - keys.length};
}

/**
 * The share of the selected span that was idle. Stolen, lost or withheld time is not idle.
 * @param {number | null} cpu
 * @param {number} busy cores
 */
function idleShare(cpu, busy) {
  const [first, last] = state.span ?? [0, data.steps.length];
  let [seconds, unknown] = [0, 0];
  for (const step of data.steps.slice(first, last + 1)) {
    seconds += cpu === null ? step.seconds : (step.cpus[cpu] ?? 0) / 1000;
    const times = cpu === null ? Object.values(step.unknown) : [step.unknown[cpu] ?? 0];
    unknown += times.reduce((sum, time) => sum + time, 0) / 1000;
  }
  return Math.max(0, 1 - (busy + unknown / seconds) / (cpu === null ? coverage.cpus : 1));
}

class Timeline {
  constructor() {
    this.kind = 'Modules';
    this.most = 5;
    /** @type {Lane[]} */
    this.lanes = [];
    /** The step under the pointer or the keyboard, and the one where a selection began. */
    this.cursor = -1;
    this.anchor = -1;
    this.detail = make('p', {class: 'detail faint', 'aria-live': 'polite'});
    this.canvas = make('canvas', {
      tabindex: '0', role: 'application', 'data-key': 'timeline',
      'aria-label': 'Timeline. The arrows move, Shift and the arrows select, Enter selects one step.',
    });
    this.listen();
  }

  /** @param {number} moment */
  x(moment) {
    const [from, to] = [data.steps[0].from, data.steps[data.steps.length - 1].to];
    return Math.min(1, Math.max(0, (moment - from) / (to - from))) * this.canvas.clientWidth;
  }

  /** @param {number} x */
  stepAt(x) {
    const step = data.steps.findIndex((each) => this.x(each.to) > x);
    return step < 0 ? data.steps.length - 1 : step;
  }

  /** @returns {[number, number] | null} */
  span() {
    if (this.anchor < 0) return state.span;
    return [Math.min(this.anchor, this.cursor), Math.max(this.anchor, this.cursor)];
  }

  listen() {
    const {canvas} = this;
    canvas.addEventListener('pointerdown', (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.anchor = this.stepAt(event.offsetX);
      this.point(this.anchor);
    });
    canvas.addEventListener('pointermove', (event) => {
      if (event.buttons === 0) this.anchor = -1;
      this.point(this.stepAt(event.offsetX));
    });
    canvas.addEventListener('pointerup', () => {
      const span = this.span();
      const click = this.anchor === this.cursor;
      this.anchor = -1;
      update({span: click && state.span ? null : span});
    });
    canvas.addEventListener('pointerleave', () => this.anchor < 0 && this.point(-1));
    canvas.addEventListener('keydown', (event) => this.press(event));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const last = data.steps.length - 1;
    const at = Math.max(0, this.cursor);
    /** @type {Record<string, number>} */
    const moves = {ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last, Enter: at};
    if (!(event.key in moves)) return;
    event.preventDefault();
    const selects = event.shiftKey || event.key === 'Enter';
    if (!selects || !state.span || event.key === 'Enter') this.anchor = -1;
    if (selects && this.anchor < 0) this.anchor = at;
    this.point(Math.min(last, Math.max(0, moves[event.key])));
    if (selects) update({span: this.span()});
  }

  /** @param {number} step */
  point(step) {
    this.cursor = step;
    this.detail.textContent = step < 0 ? 'Drag to select a span. Click a name to show only that.'
                                       : harmless(this.describe(step));
    this.paint();
  }

  /** @param {number} step */
  describe(step) {
    const {from, to, seconds} = data.steps[step];
    const marks = data.marks.filter((mark) => mark.from < to && mark.to >= from)
      .slice(0, 5).map((mark) => `${mark.kind} ${mark.text}`);
    const {name} = LANE_KINDS[this.kind];
    const figures = this.lanes.filter((lane) => lane.key === null || lane.cores[step] > 0)
      .sort((a, b) => b.cores[step] - a.cores[step]).slice(0, 5)
      .map((lane) => `${lane.key === null ? 'all' : name(lane.key)} ${amount(lane.cores[step])}`);
    return [clock(from), ...marks, ...(seconds > 0 ? figures : ['no data'])].join('  ·  ');
  }

  /** @param {Lane} lane */
  label({key, mean}) {
    const {dimension, name} = LANE_KINDS[this.kind];
    const showsIdle = knowsIdle() && coverage.cpus > 0 && (key === null || dimension === 'cpu');
    const share = showsIdle ? idleShare(key ?? state.cpu, mean) : NaN;
    const idle = Number.isNaN(share) ? '' : `, ${Math.round(100 * share)}% idle`;
    return make('div', {class: `lane-label ${key === null ? 'all' : ''}`},
                key !== null && dimension === 'module' && swatch(modulePaints[key]),
                key === null ? strong('All') : chooser(dimension, key, name(key)),
                make('span', {class: 'faint'}, amount(mean) + idle));
  }

  /** @param {HTMLElement} into */
  draw(into) {
    const {lanes, hidden} = gatherLanes(LANE_KINDS[this.kind], this.most);
    this.lanes = lanes;
    if (!state.span) this.anchor = -1;
    /** @param {string} kind @param {number} most */
    const show = (kind, most) => {
      [this.kind, this.most] = [kind, most];
      update({});
    };
    const kinds = Object.keys(LANE_KINDS).filter((kind) => kind === 'Modules' ||
      LANE_KINDS[kind].column.some((key) => key >= (kind === 'Threads' ? 1 : 0)));
    const more = hidden > 0 && this.most < 512 && button(
      {class: 'link faint'}, () => show(this.kind, this.most + 64), `${withCommas(hidden)} more…`);
    const labels = make('div', {},
      make('div', {class: 'lane-label marks faint'},
           make('span', {}, data.marks.length > 0 && '▲ load  ▼ unload  ⚠ alert')),
      ...lanes.map((lane) => this.label(lane)),
      make('div', {class: 'lane-label axis faint'}, more, make('span', {}, 'UTC')));
    const scrolled = into.querySelector('.lanes')?.scrollTop ?? 0;
    const scroller = make('div', {class: 'lanes'},
                          make('div', {class: 'lane-grid'}, labels, make('div', {}, this.canvas)));
    into.replaceChildren(
      make('div', {class: 'bar'}, make('h2', {}, 'Timeline'),
           choice(kinds, this.kind, (kind) => show(kind, kind === 'CPUs' ? 8 : 5)),
           legend(legendEntries)),
      scroller, this.detail);
    this.point(this.cursor);
    scroller.scrollTop = scrolled;
  }

  paint() {
    const bottom = MARKS_HEIGHT + ALL_HEIGHT + (this.lanes.length - 1) * LANE_HEIGHT;
    const pen = freshCanvas(this.canvas, bottom + AXIS_HEIGHT);
    /** @param {Lane[]} lanes */
    const peak = (lanes) => Math.max(0.01, ...lanes.map(
      (lane) => Math.max(...lane.cores.map((cores) => cores || 0))));
    const [all, ...lanes] = this.lanes;
    // Lanes share a scale, so that they can be compared.
    const top = this.kind === 'CPUs' && SAMPLED ? 1 : peak(lanes);
    this.paintLane(pen, all, MARKS_HEIGHT, ALL_HEIGHT, peak([all]));
    lanes.forEach((lane, i) => {
      this.paintLane(pen, lane, MARKS_HEIGHT + ALL_HEIGHT + i * LANE_HEIGHT, LANE_HEIGHT, top);
    });
    this.paintMarks(pen, bottom);
    this.paintSelection(pen, bottom);
    this.paintAxis(pen, bottom + AXIS_HEIGHT / 2);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Lane} lane
   * @param {number} y
   * @param {number} height
   * @param {number} top
   */
  paintLane(pen, lane, y, height, top) {
    const room = height - 3;
    const [wash, faint] = [themeColour('wash'), themeColour('faint')];
    const paints = [...new Set([...legendEntries.map(([paint]) => paint), UNKNOWN_PAINT])];
    data.steps.forEach((step, i) => {
      const left = Math.round(this.x(step.from));
      const width = Math.round(this.x(step.to)) - left;
      if (lane.seconds[i] === 0) {
        // A gap is dotted, so that it cannot be taken for a time in which nothing ran.
        pen.fillStyle = faint;
        for (let x = left + (6 - left % 6) % 6; x < left + width; x += 6) {
          pen.fillRect(x, y + height / 2, 2, 1);
        }
        return;
      }
      pen.fillStyle = wash;
      pen.fillRect(left, y + height - room, width, room);
      let used = 0;
      for (const paint of paints) {
        const cores = (lane.layers.get(paint)?.[i] ?? 0) / 1e6 / lane.seconds[i];
        const tall = Math.min(room - used, cores / top * room);
        used += tall;
        pen.fillStyle = paint.fill;
        pen.fillRect(left, y + height - used, width, tall);
      }
    });
  }

  /** @param {CanvasRenderingContext2D} pen @param {number} bottom */
  paintMarks(pen, bottom) {
    /** @type {Record<string, string>} */
    const signs = {load: '▲', unload: '▼', gap: '◌'};
    const marks = data.marks.filter(({kind}) => kind !== 'alert').sort((a, b) => a.from - b.from);
    const [warm, warmWash, ink] = ['warm', 'warm-wash', 'ink'].map(themeColour);
    // An alert is a band with its label in the middle, since a load so often marks its start.
    for (const {from, to, text} of data.marks.filter(({kind}) => kind === 'alert')) {
      const width = Math.max(14, this.x(to) - this.x(from));
      const label = fitted(pen, `⚠ ${text}`, width - 180) || '⚠';
      pen.fillStyle = warmWash;
      pen.fillRect(this.x(from), 1, width, MARKS_HEIGHT - 1);
      pen.fillStyle = warm;
      pen.fillText(label, this.x(from) + (width - pen.measureText(label).width) / 2, 11);
    }
    marks.forEach((mark, i) => {
      const x = Math.round(Math.min(this.x(mark.from), this.canvas.clientWidth - 6));
      const next = i + 1 < marks.length ? this.x(marks[i + 1].from) : this.canvas.clientWidth;
      const sign = signs[mark.kind] ?? '◆';
      const text = harmless(`${sign} ${mark.text || mark.kind}`);
      pen.fillStyle = ink;
      pen.fillText(pen.measureText(text).width < next - x ? text : sign, Math.max(0, x - 5), 11);
      pen.globalAlpha = marks.length > 30 ? 0.08 : 0.35;
      pen.fillRect(x, MARKS_HEIGHT, 1, bottom - MARKS_HEIGHT);
      pen.globalAlpha = 1;
    });
  }

  /** @param {CanvasRenderingContext2D} pen @param {number} bottom */
  paintSelection(pen, bottom) {
    /** @param {number} first @param {number} last */
    const edges = (first, last) => [this.x(data.steps[first].from), this.x(data.steps[last].to)];
    /** @param {number[]} between @param {string} colour */
    const outline = ([left, right], colour) => {
      pen.strokeStyle = themeColour(colour);
      pen.strokeRect(left + 0.5, MARKS_HEIGHT + 1.5, right - left - 1, bottom - MARKS_HEIGHT - 1);
    };
    const span = this.span();
    if (span) {
      const [left, right] = edges(...span);
      pen.fillStyle = themeColour('card');
      pen.globalAlpha = 0.7;
      pen.fillRect(0, MARKS_HEIGHT, left, bottom - MARKS_HEIGHT);
      pen.fillRect(right, MARKS_HEIGHT, this.canvas.clientWidth, bottom - MARKS_HEIGHT);
      pen.globalAlpha = 1;
      outline([left, right], 'accent');
    }
    if (this.cursor >= 0) outline(edges(this.cursor, this.cursor), 'faint');
  }

  /** @param {CanvasRenderingContext2D} pen @param {number} y */
  paintAxis(pen, y) {
    pen.fillStyle = themeColour('faint');
    let free = 0;
    for (const {from} of data.steps) {
      const [x, text] = [Math.round(this.x(from)), clock(from)];
      const end = x + 4 + pen.measureText(text).width;
      if (x < free || end > this.canvas.clientWidth) continue;
      pen.fillRect(x, y - AXIS_HEIGHT / 2, 1, 12);
      pen.fillText(text, x + 4, y + 1);
      free = end + 50;
    }
  }
}
