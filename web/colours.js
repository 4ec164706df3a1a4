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

/** The modules and built-ins that have a colour of their own: those that cost most in the whole report. */
const colouredModules = (() => {
  const costs = new Float64Array(data.modules.length);
  for (let cell = 0; cell < cellCount; cell++) {
    costs[cellBuiltins[cell] || data.cellPayers[cell]] += data.cellAmounts[cell];
  }
  return [...costs.keys()].filter((module) => isLoadable(module) || isBuiltin(module))
    .sort((a, b) => costs[b] - costs[a]).slice(0, MODULE_PAINTS.length);
})();

const scriptModules = new Set(Object.keys(data.scripts).map((fn) => data.functionModules[Number(fn)]));

const modulePaints = data.modules.map(({kind}, module) => {
  if (isLoadable(module) || isBuiltin(module)) {
    return MODULE_PAINTS[colouredModules.indexOf(module)] ?? OTHER_MODULE_PAINT;
  }
  if (kind === 'vmlinux') return KERNEL_PAINT;
  if (scriptModules.has(module)) return SCRIPT_PAINT;
  return kind === 'user' ? USER_PAINT : UNKNOWN_PAINT;
});

/**
 * Every paint in use, with what it stands for.
 * @type {[Paint, string][]}
 */
const legendEntries = /** @type {[Paint, string][]} */ ([
  ...colouredModules.map((module) => [modulePaints[module], moduleName(module)]),
  [OTHER_MODULE_PAINT, 'other modules'],
  [KERNEL_PAINT, 'core kernel'],
  [USER_PAINT, 'user code'],
  [SCRIPT_PAINT, 'scripts'],
  [UNKNOWN_PAINT, 'unknown'],
]).filter(([paint]) => modulePaints.includes(paint, 1));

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
