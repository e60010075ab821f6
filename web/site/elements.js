// Makes elements. Text only ever becomes a text node, so a user's text is never read as markup.

/** Characters that would hide or reorder the text around them. */
const INVISIBLE = /[^\P{Cc}\n\t]|\p{Cf}/gu;

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? visible(child) : child);
  }
  return element;
}

/** @param {string} text */
function visible(text) {
  return text.replace(INVISIBLE, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

/** Sets what is between backticks as code. @param {string} text */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? make("code", {}, part) : part));
}

/** @param {string} title @param {Child[]} children */
export function card(title, ...children) {
  return make("section", { className: "card" }, make("h3", {}, title), ...children);
}

/** A box that a keyboard can scroll. @param {string} name @param {Node} content */
export function scrolling(name, content, className = "") {
  const properties = { className: `scroll ${className}`, tabIndex: 0, role: "group", ariaLabel: name };
  return make("div", properties, content);
}

/** @param {string} label @param {string} text */
export function copyButton(label, text) {
  const button = make("button", { type: "button", className: "small", ariaLive: "polite" }, label);
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Not allowed here";
    }
    setTimeout(() => (button.textContent = label), 2000);
  };
  return button;
}

/** @param {string} command */
export function commandLine(command) {
  return make("div", { className: "command" }, make("code", {}, command), copyButton("Copy", command));
}

/** In decimal units, as the command gives them. @param {number} bytes */
export function shownSize(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power && 1)} ${["B", "kB", "MB", "GB"][power]}`;
}
