// Starts the interface: the login form, then the pages.
import { startRouter } from './core/router.js';
import { applyTheme } from './core/theme.js';
import { logIn } from './login.js';
import { pages } from './pages.js';
import { loadOutage } from './parts/attention.js';
import { showShell } from './shell.js';

applyTheme();
await logIn();
const { main, markSection } = showShell(pages);
startRouter(pages, main, markSection, loadOutage);
