// Light or dark: the system's choice, until the user makes one.

const storageKey = 'warren.theme';

/** @returns {void} */
export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(storageKey) ?? 'system';
}

/** @returns {void} */
export function toggleTheme() {
  const dark = (localStorage.getItem(storageKey) ?? (matchMedia('(prefers-color-scheme: dark)').matches && 'dark')) === 'dark';
  localStorage.setItem(storageKey, dark ? 'light' : 'dark');
  applyTheme();
}
