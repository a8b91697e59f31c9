// The search box as a combobox: it offers real names and values for the term before the caret.

const PAUSE = 60;

function complete(box) {
  const list = document.getElementById(box.getAttribute("aria-controls"));
  const blank = box.parentElement.querySelector("template").content.firstElementChild;
  let timer;
  let asking;
  let active = -1;

  function activate(index) {
    active = index;
    [...list.children].forEach((option, at) => option.setAttribute("aria-selected", at === index));
    if (index < 0) box.removeAttribute("aria-activedescendant");
    else box.setAttribute("aria-activedescendant", list.children[index].id);
  }

  function offer(completions) {
    const options = completions.map(({ text, label, detail }, index) => {
      const option = blank.cloneNode(true);
      option.id = `${list.id}-${index}`;
      option.dataset.text = text;
      option.firstElementChild.textContent = label;
      option.lastElementChild.textContent = detail;
      return option;
    });
    list.replaceChildren(...options);
    list.parentElement.hidden = !options.length;
    box.setAttribute("aria-expanded", options.length > 0);
    activate(-1);
  }

  function forgetQuestion() {
    clearTimeout(timer);
    asking?.abort();
  }

  function close() {
    forgetQuestion();
    offer([]);
  }

  async function ask() {
    forgetQuestion();
    const { signal } = (asking = new AbortController());
    const q = box.value.slice(0, box.selectionStart);
    try {
      const response = await fetch(`${box.dataset.completions}?${new URLSearchParams({ q })}`, { signal });
      offer(response.ok ? (await response.json()).items : []);
    } catch {
      // The live update's banner reports a lost connection.
      if (!signal.aborted) offer([]);
    }
  }

  function accept({ dataset: { text } }) {
    const rest = box.value.slice(box.selectionStart).replace(/^\S*/, "");
    const unfinished = /[:.]$/.test(text);
    const head = unfinished ? text : `${text.trimEnd()} `;
    box.value = head + (unfinished ? rest : rest.trimStart());
    box.setSelectionRange(head.length, head.length);
    close();
    if (unfinished) ask();
    return !unfinished;
  }

  box.addEventListener("input", () => {
    forgetQuestion();
    activate(-1);
    timer = setTimeout(ask, PAUSE);
  });
  box.addEventListener("click", ask);
  box.addEventListener("blur", close);
  box.form.addEventListener("submit", close);

  box.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    const count = list.children.length;
    const chosen = list.children[active];
    if (event.key === "ArrowDown" && !count) ask();
    else if (event.key === "ArrowDown") activate((active + 1) % count);
    else if (event.key === "ArrowUp" && count) activate(active > 0 ? active - 1 : count - 1);
    else if (event.key === "Escape" && count) close();
    else if (event.key === "Tab" && chosen) accept(chosen);
    else if (event.key === "Enter" && chosen) accept(chosen) && box.form.requestSubmit();
    else return;
    event.preventDefault();
  });

  // The box keeps the focus, and so the list stays open for the click.
  list.parentElement.addEventListener("mousedown", (event) => event.preventDefault());
  list.addEventListener("click", ({ target }) => {
    const option = target.closest("[role=option]");
    if (option && accept(option)) box.form.requestSubmit();
  });

  if (box.matches("[aria-invalid]")) {
    box.focus();
    box.setSelectionRange(box.value.length, box.value.length);
  }
}

document.querySelectorAll("[data-completions]").forEach(complete);
