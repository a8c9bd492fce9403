// An OpenID Connect provider whose login page takes any name. Its arguments are its address and Warren's.
import Provider from 'oidc-provider';

const [address, warren] = process.argv.slice(2);
const scope = 'rabbitmq.tag:management rabbitmq.read:*/*';
const provider = new Provider(`http://${address}`, {
  clients: [{ client_id: 'warren-ui', client_secret: 'secret', redirect_uris: [`${warren}/js/oidc-oauth/login-callback.html`] }],
  pkce: { required: () => true },
  features: {
    resourceIndicators: {
      defaultResource: () => 'urn:rabbitmq',
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope, audience: 'rabbitmq', accessTokenFormat: 'jwt' }),
    },
  },
});
// Its own pages fetch a font, which the tests' browser cannot reach, and race with the test for the focus.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === 'string') context.body = context.body.replace(/@import url\([^)]*\);|autofocus(="on")?/g, '');
});
const [host, port] = address.split(':');
provider.listen(port, host);
