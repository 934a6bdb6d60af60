// An export has no server to rank by, so the search box ranks the rows here. `skillWords`, from
// words.js, has the stems of each skill's listing and of its SKILL.md.

const CJK = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Hangul}ー";
const IS_CJK = new RegExp(`[${CJK}]`, "u");
const WORD = new RegExp(`[${CJK}]+|(?:(?![${CJK}])[\\p{L}\\p{N}])+`, "gu");
const ENDING = /^(s|e|y|i|ed|ing|ly|er|or|ion|at|al|iz|it|ic|iv|ous|ful|ness|ment|[ai]b(le|il)|[ae]n[ct])+$/;
const BODY_SHARE = 0.65;
const LEAST_SHARE_OF_BEST = 0.5;

const fold = (text) => text.normalize("NFKC").toLowerCase();
const asName = (text) => fold(text).trim().replace(/[-_\s]+/g, " ");

// Returns a map from each stem to its weight for each skill that has it.
function buildIndex(skills) {
  const index = new Map();
  const add = (name, stems, weight) => {
    for (const stem of stems.split(" ")) {
      if (!index.has(stem)) index.set(stem, new Map());
      index.get(stem).set(name, (index.get(stem).get(name) ?? 0) + weight);
    }
  };
  for (const [name, listing, body] of skills) {
    add(name, listing, 1);
    for (const [count, stems] of body) add(name, stems, (BODY_SHARE * count) / (count + 1.5));
  }
  return index;
}

// Returns the words of a request, with Chinese as pairs of characters.
function wordsOf(text) {
  return (fold(text).match(WORD) ?? []).flatMap((run) => {
    const letters = [...run];
    if (!IS_CJK.test(run) || letters.length === 1) return [run];
    return letters.slice(1).map((letter, place) => letters[place] + letter);
  });
}

// There is no stemmer here, so this finds the longest known stem that leaves an English ending.
function stemOf(word, known) {
  if (known.has(word)) return word;
  for (let cut = word.length - 1; cut >= Math.max(3, word.length - 9); cut--) {
    const [head, rest] = [word.slice(0, cut), word.slice(cut)];
    const isDoubled = rest[0] === head.at(-1) && ENDING.test(rest.slice(1));
    if (!isDoubled && !ENDING.test(rest)) continue;
    const stem = [head, `${head}e`, `${head}i`].find((each) => known.has(each));
    if (stem) return stem;
  }
  return null;
}

// Returns the stems that a word stands for. The last word may be only half typed.
function stemsOf(word, isLast, index) {
  const stem = stemOf(word, index);
  if (stem) return [stem];
  if (IS_CJK.test(word)) {
    return [...word].length > 1 ? [] : [...index.keys()].filter((each) => each.includes(word));
  }
  return isLast ? [...index.keys()].filter((each) => each.startsWith(word)) : [];
}

// Returns the names of the skills that fit, best first.
function rank(text, index, { skills, filler }) {
  const words = wordsOf(text);
  const scores = new Map();
  for (const word of new Set(words)) {
    if (filler.includes(word) || filler.includes(word.replace(/(s|ed|ing)$/, ""))) continue;
    const weights = new Map(stemsOf(word, word === words.at(-1), index).flatMap((stem) => [...index.get(stem)]));
    const rarity = Math.log((skills.length + 11) / (weights.size + 0.5));
    for (const [name, weight] of weights) scores.set(name, (scores.get(name) ?? 0) + rarity * weight);
  }
  const ranked = [...scores].sort((one, other) => other[1] - one[1]);
  const fitting = ranked.filter(([, score]) => score > LEAST_SHARE_OF_BEST * ranked[0][1]);
  const [names, typed] = [skills.map(([name]) => name), asName(text)];
  return new Set([
    ...names.filter((name) => asName(name) === typed),
    ...fitting.map(([name]) => name),
    ...names.filter((name) => asName(name).includes(typed)),
  ]);
}

function startSearch(box, list) {
  const rows = new Map([...list.children].map((row) => [row.dataset.name, row]));
  let index;
  const search = () => {
    const text = box.value.trim();
    const found = text ? rank(text, (index ??= buildIndex(skillWords.skills)), skillWords) : rows;
    list.replaceChildren(...[...found.keys()].map((name) => rows.get(name)).filter(Boolean));
    list.hidden = !list.children.length;
    document.getElementById("no-match").hidden = !list.hidden;
  };
  box.hidden = false; // without this script, the box would do nothing
  box.addEventListener("input", search);
  addEventListener("pageshow", () => setTimeout(() => box.value && search())); // Back restores the text
}

if (window.skillWords) {
  startSearch(document.querySelector(".search input"), document.querySelector(".skills"));
}

// An export that was made without --url learns its address from where it is served.
const install = document.querySelector("[data-root]");
if (install && location.protocol.startsWith("http")) {
  const address = new URL(install.dataset.root, location).href.replace(/\/$/, "");
  const command = install.querySelector("code");
  command.textContent = command.textContent.replace("ADDRESS", address);
  install.querySelector("small").hidden = true;
}
