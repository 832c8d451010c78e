// The server's stream of versions. A browser allows only six connections to a host, so all tabs share one
// stream: the tab that holds a lock reads it and tells the others, and when that tab closes, the next takes over.

const RECONNECT_MS = 1000;

/** Call `listener` with the version of each store whenever one changes, and with null when the server is lost. */
export function watchVersions(listener) {
  const tabs = new BroadcastChannel("versions");
  let latest; // only in the tab that reads the stream

  function publish(versions) {
    latest = versions;
    tabs.postMessage(versions);
    listener(versions);
  }

  function connect() {
    const stream = new EventSource("/events");
    stream.onmessage = (event) => publish(JSON.parse(event.data));
    stream.onerror = () => {
      publish(null);
      if (stream.readyState === EventSource.CLOSED) setTimeout(connect, RECONNECT_MS); // else it retries by itself
    };
  }

  tabs.onmessage = ({ data }) => {
    if (data !== "hello") listener(data);
    else if (latest !== undefined) tabs.postMessage(latest);
  };
  tabs.postMessage("hello");
  navigator.locks.request("versions", () => new Promise(connect));
}
