// The sums behind the views. Each is one pass over the cells or the nodes. All are in cores: time
// over the seconds covered, or for a measure that counts, a rate.

/**
 * The first and the last step whose middle is in the span. The last is the smaller if none is.
 * @param {Profile} report
 * @param {Span | null} span
 * @returns {[number, number]}
 */
function stepsIn({steps}, span) {
  /** @param {number} moment */
  const before = (moment) => steps.filter(({from, to}) => (from + to) / 2 < moment).length;
  return span === null ? [0, steps.length - 1] : [before(span.from), before(span.to) - 1];
}

/**
 * The part of the reader's selection that the daemon has not filtered this data by.
 * @param {Profile} report
 * @returns {Chosen}
 */
const leftToApply = ({applied}) => ({...state, ...Object.fromEntries(applied.map((each) => [each, null]))});

/** Whether the page shows all of the data, so that what the daemon says of it holds. */
const isWholeShown = () => state.span === null && DIMENSIONS.every((each) => leftToApply(data)[each] === null);

/**
 * @param {Profile} report
 * @param {Chosen} chosen whose span is not looked at
 * @param {[number, number]} steps
 * @param {(cell: number) => void} visit
 */
function eachCell(report, chosen, [first, last], visit) {
  const tests = DIMENSIONS.filter((each) => chosen[each] !== null)
    .map((dimension) => {
      const {cells, keys} = report.columns[dimension];
      const wanted = keys.map((key) => key === chosen[dimension]);
      /** @param {number} cell */
      const isItsBuiltin = (cell) => report.cellBuiltins[cell] > 0 && wanted[report.cellBuiltins[cell]];
      return (/** @type {number} */ cell) =>
        wanted[cells[cell]] || (dimension === 'module' && isItsBuiltin(cell));
    });
  report.cellSteps.forEach((step, cell) => {
    if (step >= first && step <= last && tests.every((test) => test(cell))) visit(cell);
  });
}

class Weights {
  /** @param {Chosen} chosen @param {[number, number]} steps */
  constructor(chosen, steps) {
    this.chosen = {...chosen};
    this.steps = steps;
    this.seconds = data.steps.slice(steps[0], steps[1] + 1).reduce((sum, step) => sum + step.seconds, 0);
    /** Cores for each unit of a cell's amount. */
    this.scale = this.seconds > 0 ? (data.measure.time ? 1e-6 : 1) / this.seconds : 0;

    this.self = new Float64Array(data.nodeCount);
    this.nodeSamples = new Float64Array(data.nodeCount);
    /** Those of them that are waits for a CPU. */
    this.nodeQueued = new Float64Array(data.nodeCount);
    /** By the numbers of each column. A module's is what it is charged. */
    this.by = /** @type {Record<Dimension, Float64Array>} */ (Object.fromEntries(DIMENSIONS.map(
      (dimension) => [dimension, new Float64Array(data.columns[dimension].keys.length)])));
    /** By module too. These are parts of what vmlinux is charged. */
    this.builtins = new Float64Array(data.modules.length);
    this.contexts = new Float64Array(CONTEXTS.length);
    /** The sum of the squares of the samples' weights. */
    this.squares = 0;
    this.addCells();

    this.total = this.self.slice();
    this.functionSelf = new Float64Array(data.functionNames.length);
    this.functionTotal = new Float64Array(data.functionNames.length);
    this.moduleSelf = new Float64Array(data.modules.length);
    this.addNodes();
  }

  get all() {
    return this.total[0];
  }

  get samples() {
    return this.nodeSamples[0];
  }

  /** What one sample adds. Where the rate varies, the heavy samples make most of the noise. NaN without any. */
  get grain() {
    return data.coverages.some((range) => range.rateVaries) ? this.squares / this.all : this.all / this.samples;
  }

  /** @param {(cell: number, cores: number) => void} visit */
  eachCell(visit) {
    eachCell(data, this.chosen, this.steps, (cell) => visit(cell, data.cellAmounts[cell] * this.scale));
  }

  addCells() {
    const columns = DIMENSIONS.map((each) => ({cells: data.columns[each].cells, sums: this.by[each]}));
    this.eachCell((cell, cores) => {
      this.self[data.cellNodes[cell]] += cores;
      this.nodeSamples[data.cellNodes[cell]] += data.cellSamples[cell];
      if (data.cellSamples[cell] > 0) this.squares += cores * cores / data.cellSamples[cell];
      this.contexts[data.cellContexts[cell]] += cores;
      if (data.cellBuiltins[cell] > 0) this.builtins[data.cellBuiltins[cell]] += cores;
      for (const {cells, sums} of columns) {
        if (cells[cell] >= 0) sums[cells[cell]] += cores;
      }
    });
  }

  addNodes() {
    for (let node = data.nodeCount - 1; node > 0; node--) {
      const [fn, parent] = [data.nodeFunctions[node], data.nodeParents[node]];
      if (data.queued.includes(fn)) this.nodeQueued[node] = this.nodeSamples[node];
      this.total[parent] += this.total[node];
      this.nodeSamples[parent] += this.nodeSamples[node];
      this.nodeQueued[parent] += this.nodeQueued[node];
      this.functionSelf[fn] += this.self[node];
      this.moduleSelf[data.functionModules[fn]] += this.self[node];
      if (data.functionBuiltins[fn] > 0) this.moduleSelf[data.functionBuiltins[fn]] += this.self[node];
      if (data.outermost[node]) this.functionTotal[fn] += this.total[node];
    }
  }
}

/**
 * What is shown, and in a comparison what it is compared with.
 * @type {{now: Weights, before: Weights | null}}
 */
let weights;

function reweigh() {
  const chosen = leftToApply(data);
  weights = data.comparing ? {now: new Weights(chosen, [1, 1]), before: new Weights(chosen, [0, 0])}
                           : {now: new Weights(chosen, stepsIn(data, state.span)), before: null};
}

/**
 * The indexes whose value is above zero, the highest first.
 * @param {ArrayLike<number>} values
 */
function ranked(values) {
  const indexes = [];
  for (let index = 0; index < values.length; index++) {
    if (values[index] > 0) indexes.push(index);
  }
  return indexes.sort((a, b) => values[b] - values[a]);
}

/**
 * As ranked(), but in a comparison by the size of the change.
 * @param {(side: Weights) => Float64Array} column
 */
function rankedBy(column) {
  const {now, before} = weights;
  if (before === null) return ranked(column(now));
  const earlier = column(before);
  return ranked(column(now).map(
    (cores, i) => Math.abs(cores - earlier[i]) + 1e-9 * (cores + earlier[i])));
}
