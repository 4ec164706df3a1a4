// Colours of code. The core kernel and user code are pale and modules are strong, so they differ in
// lightness as well as in hue. The strong ones stay apart under every common colour blindness.

/** @typedef {{fill: string, ink: string}} Paint */

/** @param {string} fill @returns {Paint} */
const pale = (fill) => ({fill, ink: '#15181e'});
/** @param {string} fill @returns {Paint} */
const deep = (fill) => ({fill, ink: '#ffffff'});

const isDark = () => document.documentElement.dataset.theme === 'dark';

/**
 * A colour of the style sheet, for a canvas.
 * @param {string} name
 */
const themeColour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

const KERNEL_PAINT = pale('#ecd08f');
const USER_PAINT = pale('#a8d3f0');
const SCRIPT_PAINT = pale('#b9e4c5');
const UNKNOWN_PAINT = pale('#c3c7cf');
const OTHER_MODULE_PAINT = deep('#6f6557');
const MODULE_PAINTS = [deep('#c94f00'), deep('#0072b2'), pale('#cc79a7'), deep('#4b3596'),
                       deep('#7a1040')];

/**
 * The key of the module or built-in that has each of MODULE_PAINTS.
 * @type {(string | undefined)[]}
 */
const colouredModules = MODULE_PAINTS.map(() => undefined);

/**
 * How much something deserves a colour or a lane: its mean and its peak together. So a module that was
 * hot for an hour of a week gets both.
 * @param {Float64Array} amounts by step
 */
const prominence = (amounts) => amounts.reduce((sum, value) => sum + value / amounts.length, 0) +
                                Math.max(0, ...amounts);

/**
 * Gives a colour to the costliest in this data. One that has a colour already keeps it, so that a
 * zoom does not change what the colours mean.
 * @param {Profile} report
 */
function colourCostliest({modules, columns, steps, cellBuiltins, cellPayers, cellSteps, cellAmounts}) {
  const amounts = modules.map((entry) => new Float64Array(isLoadable(entry) || isBuiltin(entry) ? steps.length : 0));
  cellAmounts.forEach((value, cell) => {
    const own = amounts[cellBuiltins[cell] || cellPayers[cell]];
    if (own.length > 0) own[cellSteps[cell]] += value;
  });
  const costliest = ranked(amounts.map(prominence)).slice(0, MODULE_PAINTS.length)
    .map((module) => columns.module.keys[module]);
  for (const key of costliest.filter((each) => !colouredModules.includes(each))) {
    const free = colouredModules.indexOf(undefined);
    colouredModules[free >= 0 ? free : colouredModules.findIndex(
      (each) => !costliest.includes(each ?? ''))] = key;
  }
}

/** @param {number} module @returns {Paint} */
function modulePaint(module, report = data) {
  const entry = report.modules[module];
  if (isLoadable(entry) || isBuiltin(entry)) {
    return MODULE_PAINTS[colouredModules.indexOf(report.columns.module.keys[module])] ??
           OTHER_MODULE_PAINT;
  }
  if (entry.kind === 'vmlinux') return KERNEL_PAINT;
  if (report.scriptModules.has(module)) return SCRIPT_PAINT;
  return entry.kind === 'user' ? USER_PAINT : UNKNOWN_PAINT;
}

/**
 * Every paint in use, with what it stands for.
 * @param {Profile} report
 */
function legendEntries(report) {
  const {keys, titles} = report.columns.module;
  const used = new Set(keys.slice(1).map((_, i) => modulePaint(i + 1, report)));
  return /** @type {[Paint, string][]} */ ([
    ...colouredModules.map((key, i) => [MODULE_PAINTS[i], titles[keys.indexOf(key ?? '')]]),
    [OTHER_MODULE_PAINT, 'other modules'],
    [KERNEL_PAINT, 'core kernel'],
    [USER_PAINT, 'user code'],
    [SCRIPT_PAINT, 'scripts'],
    [UNKNOWN_PAINT, 'unknown'],
  ]).filter(([paint]) => used.has(paint));
}

/**
 * From blue, for what shrank, through grey to orange, for what grew.
 * @param {number} change from -1 to 1
 * @returns {Paint}
 */
function changePaint(change) {
  const strength = Math.min(1, Math.abs(change)) ** 0.7;
  const end = change > 0 ? [201, 79, 0] : [0, 114, 178];
  const [red, green, blue] = end.map((channel) => Math.round(222 + (channel - 222) * strength));
  return (strength > 0.75 ? deep : pale)(`rgb(${red}, ${green}, ${blue})`);
}
