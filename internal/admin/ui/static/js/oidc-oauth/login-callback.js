// Ends a login through an identity provider.
import { finishSignOn } from '../core/sign-on.js';

await finishSignOn().catch((error) => {
  document.querySelector('[role=alert]').textContent = error.message;
});
