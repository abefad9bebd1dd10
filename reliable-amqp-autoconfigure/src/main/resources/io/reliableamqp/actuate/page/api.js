// Talks to the endpoint. A failure says whether the application refused, or did not answer.

const ENDPOINT = location.pathname.replace(/\/page\/?$/, '');
const ANSWER_MILLIS = 6000;

/** A write that reaches the application later than this is refused, so that it cannot take effect unexpectedly. */
const WRITE_VALID_MILLIS = 6000;

const failure = (message, kind) => Object.assign(new Error(message), kind);
const silence = () => failure('The application does not answer.', {unanswered: true});

/** Once signed in, this header makes Spring Security answer 401 where the browser would hang on a login prompt. */
let signedIn = {};

async function request(path, options) {
  const headers = {Accept: 'application/json', ...signedIn, ...options.headers};
  const response = await fetch(ENDPOINT + path, {...options, headers, redirect: 'manual', cache: 'no-store'})
      .catch(() => Promise.reject(silence()));
  if (response.ok) {
    signedIn = {'X-Requested-With': 'XMLHttpRequest'};
    return response;
  }
  if (response.type === 'opaqueredirect' || response.status === 401) {
    throw failure('You are signed out. Reload the page to sign in.', {denied: true});
  }
  if (response.status === 403) throw failure('You are not allowed to do this, or are signed out.', {denied: true});
  const body = await response.json().catch(() => null);
  // Only the endpoint's own refusals have an error and nothing else. A proxy's says nothing of the outcome.
  if (body?.error && !body.status) throw failure(body.error);
  throw failure(`The application does not answer: HTTP ${response.status}.`, {unanswered: response.status >= 500});
}

const json = async (path, options) => (await request(path, options)).json().catch(() => Promise.reject(silence()));

const query = parameters => '?' + new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));

/** For what the application answers at once. */
export const ask = (path, parameters = {}) => json(path + query(parameters), {signal: AbortSignal.timeout(ANSWER_MILLIS)});

/** For what takes as long as the queue is deep. */
export const scan = (path, parameters, signal) => json(path + query(parameters), {signal});

export const stream = (path, parameters) => request(path + query(parameters), {headers: {Accept: '*/*'}});

/** A failure that is 'unanswered' leaves the outcome unknown. After any other, nothing was done. */
export async function write(action, parameters) {
  const {header, token, now} = await ask('/csrf')
      .catch(cause => Promise.reject(failure(`Nothing was done. ${cause.message}`)));
  const send = headers => json('/' + action, {
    method: 'POST',
    body: JSON.stringify({...parameters, notAfter: now + WRITE_VALID_MILLIS}),
    headers: {'Content-Type': 'application/json', ...headers},
    signal: AbortSignal.timeout(WRITE_VALID_MILLIS + 2000),
  });
  try {
    return await send(token ? {[header]: token} : {});
  } catch (refusal) {
    // Spring Security may be set to want the cookie's token instead.
    const cookie = document.cookie.match(/(?:^|; )XSRF-TOKEN=([^;]+)/);
    if (refusal.denied && cookie) return send({'X-XSRF-TOKEN': decodeURIComponent(cookie[1])});
    throw refusal;
  }
}
