// The server's API. Its addresses are relative, so that a proxy can put it under any path.

const ADVICE = {
  context_length_exceeded:
    "This chat no longer fits the model's context. Shorten the message, or start a new chat.",
  rate_limit_exceeded: "The server is busy. Try again in a moment.",
  invalid_api_key: "This server needs its API key.",
};

function failure({ message, code }) {
  return Object.assign(new Error(ADVICE[code] ?? `The server says: ${message}`), { code });
}

function lostServer() {
  throw new Error("There is no connection to the server. Is it still running?");
}

async function request(route, key, options) {
  // A header takes bytes.
  const keyBytes = String.fromCharCode(...new TextEncoder().encode(key));
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${keyBytes}`;
  const response = await fetch(`v1/${route}`, { headers, ...options }).catch(lostServer);
  if (response.ok) return response;
  const body = await response.json().catch(() => null); // A proxy's error is no JSON.
  const { status } = response;
  throw Object.assign(failure(body?.error ?? { message: `error ${status}` }), { status });
}

export async function fetchModelNames(key) {
  const response = await request("models", key);
  return (await response.json()).data.map(({ id }) => id);
}

export async function* streamChat(fields, key, signal) {
  const body = JSON.stringify({
    ...fields, stream: true, stream_options: { include_usage: true }, return_progress: true,
  });
  const response = await request("chat/completions", key, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value, done } = await reader.read().catch(lostServer);
    if (done) lostServer();
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw failure(chunk.error);
      yield chunk;
    }
  }
}
