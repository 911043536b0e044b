// The server and the proxy of `private_network.rs`. The server has these paths:
//
//   /echo          the request's URL and headers, in the body and in a header, compressed if that is accepted
//   /events        two server-sent events, of which the second waits for a request to /release
//   /zeros/N       N zero bytes
//   /count         the size of the request's body
//   /to/HOST/PATH  a redirect
//   /files/PATH    a file, for a request with the token
//   /git/PATH      git's smart protocol, for a request with the token
//
// A WebSocket gets its Authorization header as a message. The host model.test is the scripted model.
const { spawn } = require("node:child_process");
const { createHash } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const http2 = require("node:http2");
const net = require("node:net");
const { Readable } = require("node:stream");
const zlib = require("node:zlib");

const { TOKEN, MODEL } = process.env;
let release = () => {};

function record(request) {
  const { url, headers, httpVersion: version } = request;
  const host = headers.host ?? headers[":authority"];
  const login = Buffer.from((headers.authorization ?? "").replace(/^basic /i, ""), "base64");
  const hasToken = `${JSON.stringify(headers)} ${login}`.includes(TOKEN) || url.includes(encodeURIComponent(TOKEN));
  fs.appendFileSync("requests", JSON.stringify({ host, url, version, headers, hasToken }) + "\n");
  return { host, hasToken };
}

function forward(request, response, url) {
  const headers = Object.fromEntries(Object.entries(request.headers).filter(([name]) => !name.startsWith(":")));
  const onward = http.request(url, { method: request.method, headers }, (answer) => {
    const { connection, "keep-alive": _, "transfer-encoding": __, ...kept } = answer.headers;
    answer.pipe(response.writeHead(answer.statusCode, kept));
  });
  request.pipe(onward.on("error", () => response.destroy()));
}

async function serveGit(request, response, path, query) {
  const env = {
    PATH: process.env.PATH, GIT_PROJECT_ROOT: process.cwd(), GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "user",
    PATH_INFO: path, QUERY_STRING: query, REQUEST_METHOD: request.method, CONTENT_TYPE: request.headers["content-type"],
  };
  const git = spawn("git", ["http-backend"], { env });
  request.pipe(git.stdin.on("error", () => {}));
  const output = Buffer.concat(await git.stdout.toArray());
  const end = output.indexOf("\r\n\r\n");
  const type = /Content-Type: (.*)/.exec(output.subarray(0, end))?.[1];
  response.writeHead(type ? 200 : 404, type && { "content-type": type }).end(output.subarray(end + 4));
}

async function serve(request, response) {
  const { host, hasToken } = record(request);
  if (host === "model.test") return forward(request, response, `http://${MODEL}${request.url}`);
  const [path, query = ""] = request.url.replace(/^\/api\/v3/, "").split("?");
  const [, route, rest = ""] = /^\/([^/]*)(.*)/.exec(path);
  if (["files", "git"].includes(route) && !hasToken) {
    return response.writeHead(401, { "www-authenticate": 'Basic realm="test"' }).end();
  }
  if (route === "echo") {
    const body = JSON.stringify({ url: request.url, headers: request.headers }) + "\n";
    const gzips = request.headers["accept-encoding"]?.includes("gzip");
    response.setHeader("x-echo", request.headers.authorization ?? "");
    if (gzips) response.setHeader("content-encoding", "gzip");
    response.end(gzips ? zlib.gzipSync(body) : body);
  } else if (route === "events") {
    release = () => response.end("data: second\n\n");
    response.writeHead(200, { "content-type": "text/event-stream" }).write("data: first\n\n");
  } else if (route === "release") {
    release();
    response.end();
  } else if (route === "zeros") {
    const size = Number(rest.slice(1));
    const chunks = Array(size >> 16).fill(Buffer.alloc(1 << 16));
    Readable.from(chunks).pipe(response.writeHead(200, { "content-length": size }));
  } else if (route === "count") {
    let size = 0;
    for await (const chunk of request) size += chunk.length;
    response.end(`${size}\n`);
  } else if (route === "to") {
    response.writeHead(302, { location: `https:/${rest}${query && "?"}${query}` }).end();
  } else if (route === "git") {
    await serveGit(request, response, rest, query);
  } else {
    const file = `.${rest}${rest.endsWith("/") ? "index.html" : ""}`;
    if (route !== "files" || !fs.existsSync(file)) return response.writeHead(404).end();
    response.setHeader("content-type", file.endsWith(".html") ? "text/html" : "application/octet-stream");
    response.end(fs.readFileSync(file));
  }
}

function upgrade(request, socket) {
  if (record(request).host === "model.test") return socket.end("HTTP/1.1 426 No\r\ncontent-length: 0\r\n\r\n");
  const key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  const accept = createHash("sha1").update(key).digest("base64");
  socket.write(`HTTP/1.1 101 Yes\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  const text = Buffer.from(request.headers.authorization ?? "");
  socket.on("error", () => {}).once("data", () => socket.end(Buffer.concat([Buffer.from([0x81, text.length]), text])));
}

const certificate = { key: fs.readFileSync("server.key"), cert: fs.readFileSync("server.pem") };
const tls = http2.createSecureServer({ ...certificate, allowHTTP1: true }, serve).on("upgrade", upgrade);
const plain = http.createServer(serve).on("upgrade", upgrade);
const portOf = (server) => server.address().port;

const isLoggedIn = (request) => request.headers["proxy-authorization"] === `Basic ${btoa("user:proxy-password")}`;
const proxy = http.createServer((request, response) => {
  if (!isLoggedIn(request)) return response.writeHead(407).end();
  forward(request, response, request.url.replace(/\/\/[^/]*/, `//127.0.0.1:${portOf(plain)}`));
});
proxy.on("connect", (request, client) => {
  client.on("error", () => {});
  if (!isLoggedIn(request)) return client.end("HTTP/1.1 407 No\r\nProxy-Authenticate: Basic\r\nConnection: close\r\n\r\n");
  if (!request.url.includes(".test:")) return client.end("HTTP/1.1 502 No\r\n\r\n");
  const server = net.connect(portOf(request.url.endsWith(":443") ? tls : plain), "127.0.0.1");
  client.write("HTTP/1.1 200 Yes\r\n\r\n");
  client.pipe(server.on("error", () => client.destroy())).pipe(client);
});

const servers = [tls, plain, proxy];
Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening"))).then(() =>
  console.log(JSON.stringify(servers.map(portOf))),
);
