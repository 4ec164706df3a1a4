// What the reader has chosen. Every view is a function of this and of the data.

/**
 * `span` is the first and last step. `focus` is the function whose callers are shown.
 * @typedef {{span: [number, number] | null, module: number | null, task: number | null,
 *   cpu: number | null, subsystem: number | null, syscall: number | null}} Chosen
 * @typedef {Exclude<keyof Chosen, 'span'>} Dimension
 * @typedef {Chosen & {view: string, search: string, focus: number | null}} State
 */

/** @type {Chosen} */
const NOTHING_CHOSEN = {span: null, module: null, task: null, cpu: null, subsystem: null, syscall: null};

/** @type {State} */
const state = {...NOTHING_CHOSEN, view: '', search: '', focus: null};

/** @type {((changes: Partial<State>) => void)[]} */
const stateListeners = [];

/** @param {Partial<State>} changes */
function update(changes) {
  Object.assign(state, changes);
  for (const listener of stateListeners) listener(changes);
}

/**
 * Chooses a module, a task or the like, or lets go of the one that is chosen.
 * @param {Dimension} dimension
 * @param {number} value
 */
const toggle = (dimension, value) => update({[dimension]: state[dimension] === value ? null : value});

/** @param {number} focus */
const showCallers = (focus) => update({view: 'callers', focus, search: ''});

/** @param {Chosen} chosen @param {(cell: number) => void} visit */
function eachCell({span, module, task, cpu, subsystem, syscall}, visit) {
  const [first, last] = span ?? [0, data.steps.length];
  for (let cell = 0; cell < cellCount; cell++) {
    const step = data.cellSteps[cell];
    if (step >= first && step <= last &&
        (module === null || data.cellPayers[cell] === module ||
         (module > 0 && cellBuiltins[cell] === module)) &&
        (subsystem === null || subsystems.cells[cell] === subsystem) &&
        (syscall === null || syscalls.cells[cell] === syscall) &&
        (task === null || data.cellTasks[cell] === task) &&
        (cpu === null || data.cellCpus[cell] === cpu)) {
      visit(cell);
    }
  }
}

/** Which functions the search finds, by name, module or built-in, as text or as a regular
 * expression. Null without a search. */
function foundFunctions() {
  const wanted = state.search.trim().toLowerCase();
  if (wanted === '') return null;
  let pattern = /$./;
  try {
    pattern = new RegExp(state.search.trim(), 'i');
  } catch {
    // It is only text, then, such as "operator(".
  }
  /** @param {string} name */
  const holdsText = (name) => name.toLowerCase().includes(wanted);
  // Names such as [unknown] would match nearly everything as a pattern.
  const asText = data.functionNames.some(holdsText);
  return data.functionNames.map((name, fn) => fn > 0 && (
    (asText ? holdsText(name) : pattern.test(name)) ||
    (fn in data.scripts && wanted.includes('.') && holdsText(data.scripts[fn].file)) ||
    [data.functionModules[fn], homeOf(fn)].some((home) => moduleName(home).toLowerCase() === wanted)));
}
