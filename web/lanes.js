// The sums behind the timeline.

/**
 * `key` is a number in the lanes' column, or null for all. `layers` holds amounts by paint and step,
 * `cores` their sum by step, and `seconds` how long the lane was measured in each step.
 * @typedef {{key: number | null, layers: Map<Paint, Float64Array>, seconds: number[],
 *   cores: number[], mean: number}} Lane
 */

/** @type {[Dimension, string][]} */
const LANE_KINDS = [['module', 'Modules'], ['subsystem', 'Subsystems'], ['process', 'Processes'],
                    ['thread', 'Threads'], ['cpu', 'CPUs'], ['host', 'Hosts']];

/** An amount as seconds, or in the measure's own unit. */
const laneUnit = () => (overview.measure.time ? 1e-6 : 1);

/**
 * How long a CPU was sampled in each step. A trace has no such figure, and is on for all CPUs alike.
 * @param {number | null} cpu
 */
const secondsMeasured = (cpu) => overview.steps.map(
  (step) => (cpu !== null && overview.sampled ? (step.cpus[cpu]?.[0] ?? 0) / 1000 : step.seconds));

/**
 * @param {number | null} key
 * @param {Map<Paint, Float64Array>} layers
 * @param {number[]} seconds
 * @returns {Lane}
 */
function laneOf(key, layers, seconds) {
  const sums = seconds.map((_, step) => laneUnit() * [...layers.values()].reduce((sum, l) => sum + l[step], 0));
  const [first, last] = stepsIn(overview, state.span);
  /** @param {number[]} values */
  const inSpan = (values) => values.slice(first, last + 1).reduce((sum, value) => sum + value, 0);
  const cores = sums.map((sum, step) => (seconds[step] > 0 ? sum / seconds[step] : NaN));
  return {key, layers, seconds, cores, mean: inSpan(seconds) > 0 ? inSpan(sums) / inSpan(seconds) : 0};
}

/**
 * The numbers that get a lane: the most prominent, and the one that is chosen.
 * @param {Dimension} dimension
 * @param {number} most
 */
function laneKeys(dimension, most) {
  const {cells, keys} = overview.columns[dimension];
  const {steps, cellSteps, cellAmounts} = overview;
  /** @type {Map<number, Float64Array>} */
  const amounts = new Map();
  /** @param {number} key */
  const amountsOf = (key) => amounts.get(key) ?? amounts.set(key, new Float64Array(steps.length)).get(key) ?? [];
  if (dimension === 'cpu') steps.forEach((step) => Object.keys(step.cpus).map(Number).forEach(amountsOf));
  eachCell(overview, {...leftToApply(overview), [dimension]: null}, stepsIn(overview, null), (each) => {
    amountsOf(cells[each])[cellSteps[each]] += cellAmounts[each];
  });
  amounts.delete(-1);
  const scores = [...amounts].map(([key, values]) => (
    {key, sum: values.reduce((sum, value) => sum + value, 0), score: prominence(values)}));
  const chosen = scores.sort((a, b) => b.score - a.score)
    .filter(({key}, place) => place < most || keys[key] === state[dimension]);
  chosen.sort((a, b) => (dimension === 'cpu' ? a.key - b.key : b.sum - a.sum));
  return {shown: chosen.map(({key}) => key), hidden: scores.length - chosen.length};
}

/**
 * The lane of all that is selected, and then the others.
 * @param {Dimension} dimension
 * @param {number} most
 */
function gatherLanes(dimension, most) {
  const {shown, hidden} = laneKeys(dimension, most);
  const paints = overview.modules.map((_, module) => modulePaint(module, overview));
  /** @type {Map<number | null, Map<Paint, Float64Array>>} */
  const layers = new Map([null, ...shown].map((key) => [key, new Map()]));
  /** @param {number | null} key @param {number} each */
  function add(key, each) {
    const own = layers.get(key);
    if (own === undefined) return;
    const paint = paints[overview.cellBuiltins[each] || overview.cellPayers[each]];
    const layer = own.get(paint) ?? new Float64Array(overview.steps.length);
    own.set(paint, layer);
    layer[overview.cellSteps[each]] += overview.cellAmounts[each];
  }
  const {cells} = overview.columns[dimension];
  const steps = stepsIn(overview, null);
  eachCell(overview, {...leftToApply(overview), [dimension]: null}, steps, (each) => add(cells[each], each));
  eachCell(overview, leftToApply(overview), steps, (each) => add(null, each));
  const lanes = [...layers].map(
    ([key, own]) => laneOf(key, own, secondsMeasured(dimension === 'cpu' ? key : null)));
  return {lanes, hidden};
}

/**
 * The share of the selected span that was idle, or NaN if anything else that ran is left out. Stolen,
 * lost or withheld time is not idle.
 * @param {string | null} cpu
 * @param {Lane} lane
 */
function idleShare(cpu, {mean, seconds}) {
  if (overview.coverage.scoped || !overview.sampled || overview.filters.length > 0 ||
      DIMENSIONS.some((dimension) => dimension !== 'cpu' && state[dimension] !== null)) return NaN;
  const [first, last] = stepsIn(overview, state.span);
  let [sampled, notIdle] = [0, 0];
  for (let step = first; step <= last; step++) {
    const {cpus} = overview.steps[step];
    for (const [covered, unknown] of cpu === null ? Object.values(cpus) : [cpus[cpu] ?? [0, 0]]) {
      sampled += covered / 1000;
      notIdle += unknown / 1000;
    }
    notIdle += mean * seconds[step];
  }
  return sampled > 0 ? Math.max(0, 1 - notIdle / sampled) : NaN;
}
