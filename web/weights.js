// The sums behind the views. Each is one pass over the cells or the nodes. All are in cores: time
// over the seconds covered, or for a measure that counts, a rate.

/**
 * `outermost` marks the nodes whose function is not also among their callers, so that adding up
 * those counts a recursive stack once.
 */
const outermost = (() => {
  const marks = new Uint8Array(nodeCount);
  const onPath = new Int32Array(data.functionNames.length);
  for (let node = firstChildren[0]; node !== 0;) {
    if (onPath[data.nodeFunctions[node]]++ === 0) marks[node] = 1;
    if (firstChildren[node] !== 0) {
      node = firstChildren[node];
      continue;
    }
    for (; node !== 0; node = nodeParents[node]) {
      onPath[data.nodeFunctions[node]]--;
      if (nextSiblings[node] !== 0) break;
    }
    node = nextSiblings[node];
  }
  return marks;
})();

class Weights {
  /** @param {Chosen} chosen */
  constructor(chosen) {
    this.chosen = {...chosen};
    const [first, last] = chosen.span ?? [0, data.steps.length];
    this.seconds = data.steps.slice(first, last + 1).reduce((sum, step) => sum + step.seconds, 0);
    /** Cores for each unit of a cell's amount. */
    this.scale = this.seconds > 0 ? (data.measure.time ? 1e-6 : 1) / this.seconds : 0;

    this.samples = 0;
    this.self = new Float64Array(nodeCount);
    this.nodeSamples = new Float64Array(nodeCount);
    this.charged = new Float64Array(data.modules.length);
    /** By module too. These are parts of what vmlinux is charged. */
    this.builtins = new Float64Array(data.modules.length);
    this.subsystems = new Float64Array(subsystems.names.length);
    this.syscalls = new Float64Array(syscalls.names.length);
    this.tasks = new Float64Array(data.tasks.length);
    this.contexts = new Float64Array(CONTEXTS.length);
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

  addCells() {
    eachCell(this.chosen, (cell) => {
      const cores = data.cellAmounts[cell] * this.scale;
      this.samples += data.cellSamples[cell];
      this.self[cellNodes[cell]] += cores;
      this.nodeSamples[cellNodes[cell]] += data.cellSamples[cell];
      this.charged[data.cellPayers[cell]] += cores;
      this.tasks[data.cellTasks[cell]] += cores;
      this.contexts[data.cellContexts[cell]] += cores;
      if (data.cellWorks[cell] === 0) return;
      if (cellBuiltins[cell] > 0) this.builtins[cellBuiltins[cell]] += cores;
      this.subsystems[subsystems.cells[cell]] += cores;
      this.syscalls[syscalls.cells[cell]] += cores;
    });
  }

  addNodes() {
    for (let node = nodeCount - 1; node > 0; node--) {
      const fn = data.nodeFunctions[node];
      this.total[nodeParents[node]] += this.total[node];
      this.nodeSamples[nodeParents[node]] += this.nodeSamples[node];
      this.functionSelf[fn] += this.self[node];
      this.moduleSelf[data.functionModules[fn]] += this.self[node];
      if (data.functionBuiltins[fn] > 0) this.moduleSelf[data.functionBuiltins[fn]] += this.self[node];
      if (outermost[node]) this.functionTotal[fn] += this.total[node];
    }
  }

  /**
   * The cores with any of these functions on the stack.
   * @param {boolean[]} found
   */
  coresUnder(found) {
    const inside = new Uint8Array(nodeCount);
    let cores = 0;
    for (let node = 1; node < nodeCount; node++) {
      inside[node] = inside[nodeParents[node]] || Number(found[data.nodeFunctions[node]]);
      if (inside[node]) cores += this.self[node];
    }
    return cores;
  }
}

/**
 * What is shown, and in a comparison what it is compared with.
 * @type {{now: Weights, before: Weights | null}}
 */
let weights;

function reweigh() {
  weights = comparing
    ? {now: new Weights({...state, span: [1, 1]}), before: new Weights({...state, span: [0, 0]})}
    : {now: new Weights(state), before: null};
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
