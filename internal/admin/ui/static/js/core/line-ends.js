// A text area turns every CR and CRLF into LF. This puts them back.

/** @param {string} text @returns {{text: string, end: string}[]} The last has no end. */
function linesOf(text) {
  const parts = text.split(/(\r\n|\r|\n)/);
  return Array.from({ length: (parts.length + 1) / 2 }, (_, index) => ({ text: parts[2 * index], end: parts[2 * index + 1] ?? '' }));
}

/** Gives each line of an edited text the end that it had. A new line gets that of the line in its place. @param {string} original @param {string} edited @returns {string} */
export function restoreLineEnds(original, edited) {
  const before = linesOf(original);
  const after = linesOf(edited);
  const places = Map.groupBy(before.keys(), (index) => before[index].text);
  const lineEndAt = (index) => before[Math.min(index, before.length - 2)]?.end ?? '\n';
  let next = 0;
  return after.map(({ text, end }, index) => {
    // With as many lines left on both sides, it is the line in its place. Otherwise some were added or taken out.
    const isAligned = before.length - next === after.length - index;
    const found = isAligned ? next : places.get(text)?.find((place) => place >= next);
    const restored = text + (end && lineEndAt(found ?? next));
    if (found !== undefined) next = found + 1;
    return restored;
  }).join('');
}
