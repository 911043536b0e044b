// The benchmark's server: a download, a tiny response, and an npm registry of made-up packages.
const { execSync } = require("node:child_process");
const { randomBytes } = require("node:crypto");
const fs = require("node:fs");
const https = require("node:https");
const { Readable } = require("node:stream");

const PACKAGES = 200;
const FILES_IN_A_PACKAGE = 20;
const origin = new URL(process.env.ORIGIN);
const responses = new Map([["/ping", "pong"]]);
const dependencies = {};

for (let index = 0; index < PACKAGES; index++) {
  const manifest = { name: `package-${index}`, version: "1.0.0" };
  const { name, version } = manifest;
  fs.mkdirSync("package", { recursive: true });
  fs.writeFileSync("package/package.json", JSON.stringify(manifest));
  for (let file = 0; file < FILES_IN_A_PACKAGE; file++) {
    fs.writeFileSync(`package/${file}.js`, randomBytes(2000).toString("hex"));
  }
  responses.set(`/${name}.tgz`, execSync("tar -cz package"));
  const versions = { [version]: { ...manifest, dist: { tarball: `${origin}${name}.tgz` } } };
  responses.set(`/${name}`, JSON.stringify({ name, "dist-tags": { latest: version }, versions }));
  dependencies[name] = version;
}

const mebibyte = randomBytes(1 << 20);
https
  .createServer({ key: fs.readFileSync("key.pem"), cert: fs.readFileSync("certificate.pem") }, (request, response) => {
    const [path] = request.url.split("?");
    if (path === "/gibibyte") {
      Readable.from(Array(1024).fill(mebibyte)).pipe(response.writeHead(200, { "content-length": 1 << 30 }));
    } else {
      response.statusCode = responses.has(path) ? 200 : 404;
      response.end(responses.get(path));
    }
  })
  .listen(origin.port, origin.hostname, () => fs.writeFileSync("package.json", JSON.stringify({ dependencies })));
