/** The files in whatever was dropped or chosen, each with its path. */

/** @typedef {{path: string, file: File}} Found */

/** @param {FileList} files @returns {Found[]} */
export const chosenFiles = (files) => [...files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));

/** @param {DataTransfer} transfer @returns {Promise<Found[]>} */
export async function droppedFiles(transfer) {
  const entries = [...transfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  return entries.length ? (await Promise.all(entries.map(walk))).flat() : chosenFiles(transfer.files);
}

/** @param {any} entry @returns {Promise<Found[]>} */
async function walk(entry) {
  if (entry.isFile) return [{ path: entry.fullPath.slice(1), file: await new Promise((ok, fail) => entry.file(ok, fail)) }];
  const [reader, found] = [entry.createReader(), /** @type {Found[][]} */ ([])];
  for (;;) {
    /** A folder is read in pages. @type {any[]} */
    const page = await new Promise((ok, fail) => reader.readEntries(ok, fail));
    if (!page.length) return found.flat();
    found.push(...(await Promise.all(page.map(walk))));
  }
}
