// Lanes over time, by module, subsystem, process, thread or CPU. Dragging chooses a span, and a
// lane's name selects it.

// As in the style sheet.
const MARKS_HEIGHT = 20;
const ALL_HEIGHT = 64;
const LANE_HEIGHT = 26;
const AXIS_HEIGHT = 20;

const MOST_LANES = 512;

class Timeline {
  constructor() {
    /** @type {Dimension} */
    this.kind = 'module';
    /** @type {Lane[]} */
    this.lanes = [];
    /** Where the lanes start. */
    this.top = MARKS_HEIGHT;
    /** The step under the pointer or the keyboard, and the one where a selection began. */
    this.cursor = -1;
    this.anchor = -1;
    this.detail = make('p', {class: 'detail faint', 'aria-live': 'polite'});
    this.canvas = make('canvas', {
      tabindex: '0', role: 'application', 'data-key': 'timeline',
      'aria-label': 'Timeline. The arrows move, Shift and the arrows mark a span, Enter chooses it.',
    });
    this.listen();
  }

  /** @returns {Span} */
  get whole() {
    return {from: overview.steps[0].from, to: overview.steps[overview.steps.length - 1].to};
  }

  /** The reader is in the middle of marking a span, so the steps must stay as they are. */
  get isMarking() {
    return this.anchor >= 0;
  }

  /** @param {number} moment */
  x(moment) {
    const {from, to} = this.whole;
    return Math.min(1, Math.max(0, (moment - from) / (to - from))) * this.canvas.clientWidth;
  }

  /** @param {number} x */
  stepAt(x) {
    // The first and the last step may be narrower than a pixel.
    if (x <= 2) return 0;
    if (x >= this.canvas.clientWidth - 2) return overview.steps.length - 1;
    return overview.steps.findIndex((each) => this.x(each.to) > x);
  }

  /** @returns {Span} */
  marked() {
    const ends = [this.isMarking ? this.anchor : this.cursor, this.cursor];
    return {from: overview.steps[Math.min(...ends)].from, to: overview.steps[Math.max(...ends)].to};
  }

  /** @param {boolean} click */
  choose(click) {
    const span = this.marked();
    this.anchor = -1;
    source.drag(span, click);
  }

  /** For when other data has come. */
  forgetSteps() {
    this.anchor = -1;
    this.cursor = Math.min(this.cursor, overview.steps.length - 1);
  }

  listen() {
    const {canvas} = this;
    canvas.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.anchor = this.stepAt(event.offsetX);
      this.point(this.anchor);
    });
    canvas.addEventListener('pointermove', (event) => {
      if (event.buttons === 0) this.anchor = -1;
      this.point(this.stepAt(event.offsetX));
    });
    canvas.addEventListener('pointerup', () => this.isMarking && this.choose(this.anchor === this.cursor));
    canvas.addEventListener('pointerleave', () => !this.isMarking && this.point(-1));
    canvas.addEventListener('pointercancel', () => this.stopMarking());
    // Drawing anew takes the canvas out of the page for a moment, which is not the reader leaving it.
    canvas.addEventListener('blur', () => setTimeout(() => document.activeElement !== canvas && this.stopMarking()));
    canvas.addEventListener('keydown', (event) => this.press(event));
  }

  stopMarking() {
    if (!this.isMarking) return;
    this.anchor = -1;
    source.follow();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const last = overview.steps.length - 1;
    const at = Math.max(0, this.cursor);
    /** @type {Record<string, number>} */
    const moves = {ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last, Enter: at};
    if (event.key === 'Escape' && this.isMarking) {
      event.stopPropagation();
      this.stopMarking();
    }
    if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (event.key !== 'Enter') this.anchor = event.shiftKey ? (this.isMarking ? this.anchor : at) : -1;
    this.point(Math.min(last, Math.max(0, moves[event.key])));
    if (event.key === 'Enter') this.choose(false);
  }

  /** @param {number} step */
  point(step) {
    this.cursor = step;
    this.detail.textContent = harmless(this.describe());
    this.paint();
  }

  describe() {
    const step = this.cursor;
    if (step < 0) return `${source.dragHint()} Click a name to show only that.`;
    if (this.isMarking && this.anchor !== step) {
      const span = this.marked();
      return `${rangeText(span)} (${duration((span.to - span.from) / 1000)})`;
    }
    const {from, seconds} = overview.steps[step];
    const marks = marksIn([step, step]).map((mark) => `${mark.kind} ${mark.text}`);
    if (marks.length > 4) marks.splice(3, Infinity, `${marks.length - 3} more events`);
    const {titles} = overview.columns[this.kind];
    const figures = this.lanes.filter((lane) => lane.key === null || lane.cores[step] > 0)
      .sort((a, b) => b.cores[step] - a.cores[step]).slice(0, 5)
      .map(({key, cores}) => `${key === null ? 'all' : titles[key]} ${amount(cores[step], overview)}`);
    return [clock(from), ...(seconds > 0 ? figures : ['no data']), ...marks].join('  ·  ');
  }

  /** @param {Lane} lane */
  label(lane) {
    const {key, mean} = lane;
    const cpu = key === null ? state.cpu : String(key);
    const share = key === null || this.kind === 'cpu' ? idleShare(cpu, lane) : NaN;
    const idle = Number.isNaN(share) ? '' : `, ${Math.round(100 * share)}% idle`;
    return make('div', {class: `lane-label ${key === null ? 'all' : ''}`},
                key !== null && this.kind === 'module' && swatch(modulePaint(key, overview)),
                key === null ? strong('All') : chooser(this.kind, key, overview),
                make('span', {class: 'faint'}, amount(mean, overview) + idle));
  }

  /** @param {HTMLElement} into */
  draw(into) {
    const kinds = LANE_KINDS.filter(([kind]) => source.hasLanes(kind));
    // The data for other lanes may still be on its way.
    const ready = kinds.filter(([kind]) => !overview.applied.includes(kind));
    [this.kind] = ready.find(([kind]) => kind === state.lanes) ?? ready[0] ?? kinds[0];
    const most = Math.min(MOST_LANES, (this.kind === 'cpu' ? 8 : 6) + state.moreLanes);
    const {lanes, hidden} = gatherLanes(this.kind, most);
    this.lanes = lanes;
    const hasAlerts = overview.marks.some(({kind}) => kind === 'alert');
    this.top = MARKS_HEIGHT * (hasAlerts ? 2 : 1);
    const more = hidden > 0 && most < MOST_LANES && button(
      {class: 'link faint'}, () => update({moreLanes: state.moreLanes + 64}), `${withCommas(hidden)} more…`);
    /** @param {Child} text */
    const caption = (text) => make('div', {class: 'lane-label marks faint'}, make('span', {}, text));
    const labels = make('div', {}, hasAlerts && caption('⚠ alert'),
      caption(overview.marks.length > 0 && '▲ load  ▼ unload  ◌ gap  ◆ other'),
      ...lanes.map((lane) => this.label(lane)),
      make('div', {class: 'lane-label axis faint'}, more, make('span', {}, 'UTC')));
    const scrolled = into.querySelector('.lanes')?.scrollTop ?? 0;
    const scroller = make('div', {class: 'lanes'},
                          make('div', {class: 'lane-grid'}, labels, make('div', {}, this.canvas)));
    into.replaceChildren(
      make('div', {class: 'bar'}, make('h2', {}, 'Timeline'),
           choice(kinds, this.kind, (kind) => update({lanes: kind, moreLanes: 0})),
           legend(legendEntries(overview))),
      scroller, this.detail);
    this.point(this.cursor);
    scroller.scrollTop = scrolled;
  }

  paint() {
    const bottom = this.top + ALL_HEIGHT + (this.lanes.length - 1) * LANE_HEIGHT;
    const pen = freshCanvas(this.canvas, bottom + AXIS_HEIGHT);
    const width = this.canvas.clientWidth;
    /** @param {Lane[]} lanes */
    const peak = (lanes) => Math.max(0.01, ...lanes.map(
      (lane) => Math.max(...lane.cores.map((cores) => cores || 0))));
    const [all, ...lanes] = this.lanes;
    // Lanes share a scale, so that they can be compared.
    const top = this.kind === 'cpu' && overview.measure.fillsCpus ? 1 : peak(lanes);
    this.paintLane(pen, all, this.top, ALL_HEIGHT, peak([all]));
    lanes.forEach((lane, i) => {
      this.paintLane(pen, lane, this.top + ALL_HEIGHT + i * LANE_HEIGHT, LANE_HEIGHT, top);
    });
    paintAlerts(pen, (moment) => this.x(moment), width, 0);
    paintEvents(pen, (moment) => this.x(moment), width, this.top - MARKS_HEIGHT, bottom);
    this.paintSpans(pen, bottom);
    paintAxis(pen, this.whole, width, bottom);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Lane} lane
   * @param {number} y
   * @param {number} height
   * @param {number} top the cores that fill it
   */
  paintLane(pen, lane, y, height, top) {
    const room = height - 3;
    const [wash, faint] = [themeColour('wash'), themeColour('faint')];
    const paints = [...MODULE_PAINTS, OTHER_MODULE_PAINT, KERNEL_PAINT, USER_PAINT, SCRIPT_PAINT,
                    UNKNOWN_PAINT].filter((paint) => lane.layers.has(paint));
    overview.steps.forEach((step, i) => {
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
        const cores = (lane.layers.get(paint)?.[i] ?? 0) * laneUnit() / lane.seconds[i];
        const tall = Math.min(room - used, cores / top * room);
        used += tall;
        pen.fillStyle = paint.fill;
        pen.fillRect(left, y + height - used, width, tall);
      }
    });
  }

  /**
   * What lies outside the chosen spans is veiled.
   * @param {CanvasRenderingContext2D} pen
   * @param {number} bottom
   */
  paintSpans(pen, bottom) {
    /** @param {Span} span @param {string} colour */
    const outline = ({from, to}, colour) => {
      pen.strokeStyle = themeColour(colour);
      pen.strokeRect(this.x(from) + 0.5, this.top + 1.5, Math.max(1, this.x(to) - this.x(from) - 1),
                     bottom - this.top - 1);
    };
    /** @type {[string, Span][]} */
    const spans = [...source.spans().filter(([title]) => title !== '' || !this.isMarking)];
    if (this.isMarking) spans.push(['', this.marked()]);
    spans.sort((a, b) => a[1].from - b[1].from);
    pen.fillStyle = themeColour('card');
    pen.globalAlpha = spans.length > 0 ? 0.65 : 0;
    let left = 0;
    for (const [, {from, to}] of [...spans, /** @type {const} */ (['', {from: Infinity, to: Infinity}])]) {
      pen.fillRect(left, this.top, Math.max(0, this.x(from) - left), bottom - this.top);
      left = Math.max(left, this.x(to));
    }
    pen.globalAlpha = 1;
    for (const [title, span] of spans.filter(([, {from, to}]) => to > this.whole.from && from < this.whole.to)) {
      outline(span, 'accent');
      if (title === '') continue;
      const width = pen.measureText(title).width + 10;
      const x = Math.min(this.x(span.from), this.canvas.clientWidth - width);
      pen.fillStyle = themeColour('accent');
      pen.fillRect(x, this.top + 1, width, 17);
      pen.fillStyle = themeColour('card');
      pen.fillText(title, x + 5, this.top + 10);
    }
    if (this.cursor >= 0) outline(overview.steps[this.cursor], 'faint');
  }
}
