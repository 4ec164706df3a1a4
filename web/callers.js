// Every function, and for one of them its callers and callees. A recursive stack counts once, at
// its outermost call, so each list adds up to the function's total.

/** @param {string} title @param {number[]} nodes @param {(node: number) => number} keyOf a place */
function neighboursCard(title, nodes, keyOf) {
  const branches = heaviestFirst(grouped(nodes, keyOf).map(([place, group]) => ({
    place,
    total: (side) => group.reduce((sum, node) => sum + side.total[node], 0),
    self: 0,
    branches: () => [],
  })));
  return card(title, longTable(
    [...figureHeadings('Total'), ['Function'], ['Module', 'narrow']], branches, 10,
    ({place, total}) => (place === 0
      ? row(...figureCells(total), make('td', {class: 'faint'}, 'the start of the stack'), cell())
      : row(...figureCells(total), cell(functionLink(place)),
            moduleCell(homeOf(functionAt(place)))))));
}

/** @param {number} fn */
function focusCard(fn) {
  const {now} = weights;
  const module = homeOf(fn);
  return card('', make('div', {class: 'bar'},
    make('h2', {class: 'code'}, titleOf(fn, true)),
    make('span', {class: 'faint'},
         `in ${moduleName(module)}: self ${amount(now.functionSelf[fn])}, ` +
         `total ${amount(now.functionTotal[fn])}`),
    make('div', {class: 'group'}, listingFunctions.includes(fn) &&
         button({}, () => update({view: 'code', focus: fn}), 'Code'))));
}

/** @param {HTMLElement} into */
function drawCallers(into) {
  const found = foundFunctions();
  const self = weights.now.functionSelf;
  const listed = rankedBy((side) => side.functionTotal).filter((fn) => found?.[fn] ?? true);
  if (!comparing) listed.sort((a, b) => self[b] - self[a]);
  const focus = found === null || found[state.focus ?? 0] ? state.focus ?? listed[0] : listed[0];
  const selfHeading = comparing ? [] : [['Self', 'figure']];
  const list = card('Functions', longTable(
    [...selfHeading, ...figureHeadings('Total'), ['Function'], ['Module', 'narrow']], listed, 22,
    (fn) => make('tr', {class: fn === focus ? 'current' : ''}, !comparing && coresCell(self[fn]),
                 ...figureCells((side) => side.functionTotal[fn]), cell(functionLink(fn)),
                 moduleCell(homeOf(fn)))));
  if (focus === undefined) {
    into.append(list);
    return;
  }
  const calls = nodesWhere((node) => data.nodeFunctions[node] === focus && outermost[node] === 1);
  into.append(make('div', {class: 'columns'}, list, make('div', {}, focusCard(focus),
    neighboursCard('Callers', calls, (node) => placeOf(nodeParents[node])),
    data.scripts[focus] && !comparing && neighboursCard('Lines', calls, placeOf),
    neighboursCard('Callees', calls.flatMap(childrenOf), (node) => data.nodeFunctions[node]))));
}
