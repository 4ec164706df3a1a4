// What lies around the timeline's lanes: alerts and events above them, and the times below.

/** @type {Record<string, string>} */
const MARK_SIGNS = {load: '▲', unload: '▼', gap: '◌', alert: '⚠'};

/**
 * The marks that touch these steps, oldest first. The first and the last step reach to the ends of the
 * range, which need not be those of a window.
 * @param {[number, number]} steps
 */
function marksIn([first, last]) {
  const {steps, marks, coverage} = overview;
  if (last < first) return [];
  const from = Math.min(steps[first].from, first === 0 ? coverage.from : Infinity);
  const to = Math.max(steps[last].to, last === steps.length - 1 ? coverage.to : 0);
  return marks.filter((mark) => (mark.to > from || mark.from >= from) && mark.from < to)
    .sort((a, b) => a.from - b.from);
}

const selectedMarks = () => marksIn(stepsIn(overview, state.span));

/**
 * Marks whose labels would overprint each other share one, with their count.
 * @param {CanvasRenderingContext2D} pen
 * @param {Mark[]} marks oldest first
 * @param {(moment: number) => number} x
 * @param {number} width of the timeline
 */
function groupMarks(pen, marks, x, width) {
  /** @type {{x: number, marks: Mark[], text: string}[]} */
  const groups = [];
  /** @param {string} text */
  const room = (text) => pen.measureText(text).width + 6;
  for (const mark of marks) {
    const at = Math.max(0, Math.min(x(mark.from) - 5, width - room('◆ 999')));
    let group = groups[groups.length - 1];
    if (group === undefined || at >= group.x + room(group.text)) {
      groups.push(group = {x: at, marks: [], text: ''});
    }
    group.marks.push(mark);
    const alike = group.marks.every(({kind}) => kind === mark.kind);
    group.text = ((alike && MARK_SIGNS[mark.kind]) || '◆') +
                 (group.marks.length > 1 ? ` ${group.marks.length}` : '');
  }
  groups.forEach((group, i) => {
    const [{text, kind}, second] = group.marks;
    const label = harmless(`${group.text} ${kind in MARK_SIGNS || kind === 'notice' ? text : `${kind} ${text}`}`);
    if (second === undefined && group.x + room(label) < (groups[i + 1]?.x ?? width)) group.text = label;
  });
  return groups;
}

/**
 * Alerts are bands in a row of their own, since a load so often marks the start of one.
 * @param {CanvasRenderingContext2D} pen
 * @param {(moment: number) => number} x
 * @param {number} width
 * @param {number} y
 */
function paintAlerts(pen, x, width, y) {
  /** @type {{left: number, right: number, alerts: Mark[]}[]} */
  const bands = [];
  for (const alert of marksIn(stepsIn(overview, null)).filter(({kind}) => kind === 'alert')) {
    const left = Math.min(x(alert.from), width - 16);
    let band = bands[bands.length - 1];
    if (band === undefined || left > band.right) bands.push(band = {left, right: left + 16, alerts: []});
    band.right = Math.max(band.right, x(alert.to));
    band.alerts.push(alert);
  }
  bands.forEach(({left, right, alerts}, i) => {
    const text = alerts.length > 1 ? countOf(alerts.length, 'alert') : alerts[0].text;
    pen.fillStyle = themeColour('warm-wash');
    pen.fillRect(left, y + 1, right - left, MARKS_HEIGHT - 2);
    pen.fillStyle = themeColour('warm');
    const label = fitted(pen, `⚠ ${text}`, Math.max(0, (bands[i + 1]?.left ?? width) - left - 8));
    pen.fillText(label.length > 5 ? label : '⚠', left + 2, y + MARKS_HEIGHT / 2 + 1);
  });
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {(moment: number) => number} x
 * @param {number} width
 * @param {number} y
 * @param {number} bottom of the lanes
 */
function paintEvents(pen, x, width, y, bottom) {
  const marks = marksIn(stepsIn(overview, null)).filter(({kind}) => kind !== 'alert');
  const groups = groupMarks(pen, marks, x, width);
  pen.fillStyle = themeColour('ink');
  for (const group of groups) pen.fillText(group.text, group.x, y + MARKS_HEIGHT / 2 + 1);
  // A line for each place, which is faint where there are many.
  const places = new Set(marks.map(({from}) => 4 * Math.floor(x(from) / 4)));
  pen.globalAlpha = places.size > 15 ? 0.1 : 0.35;
  for (const at of marks.map(({from}) => x(from)).filter((each) => places.delete(4 * Math.floor(each / 4)))) {
    pen.fillRect(Math.round(at), y + MARKS_HEIGHT, 1, bottom - y - MARKS_HEIGHT);
  }
  pen.globalAlpha = 1;
}

const DAY = 86400000;
const TICK_LENGTHS = [10, 20, 50, 100, 200, 500, ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * 1000, n * 60000]),
                      ...[1, 2, 3, 6, 12, 24, 48, 168, 720, 2160].map((hours) => hours * 3600000)]
  .sort((a, b) => a - b);
const DAY_NAME = new Intl.DateTimeFormat(
  'en-GB', {weekday: 'short', day: 'numeric', month: 'short', timeZone: 'UTC'});

/**
 * Ticks on round times. Midnight has the name of its day.
 * @param {CanvasRenderingContext2D} pen
 * @param {Span} whole
 * @param {number} width
 * @param {number} y
 */
function paintAxis(pen, {from, to}, width, y) {
  const length = TICK_LENGTHS.find((each) => each / (to - from) * width >= 90) ?? to - from;
  pen.fillStyle = themeColour('faint');
  for (let at = Math.ceil(from / length) * length; at < to; at += length) {
    const text = at % DAY === 0 ? DAY_NAME.format(at)
      : new Date(at).toISOString().slice(11, length < 1000 ? 22 : (length < 60000 ? 19 : 16));
    const x = Math.round((at - from) / (to - from) * width);
    pen.fillRect(x, y, 1, 12);
    if (x + 4 + pen.measureText(text).width <= width) pen.fillText(text, x + 4, y + 11);
  }
}
