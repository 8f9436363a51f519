// SPDX-License-Identifier: BSD-3-Clause
// Node's own servers, which report what they understood of each hello and request. The argument is
// a file of settings from world.py.
'use strict';
const fs = require('fs');
const http = require('http');
const http2 = require('http2');
const https = require('https');
const zlib = require('zlib');

const settings = JSON.parse(fs.readFileSync(process.argv[2]));
const reports = fs.openSync(settings.reports, 'a');
const report = (fields) => fs.writeSync(reports, JSON.stringify(fields) + '\n');
const OK = {status: 200, header: 'Content-Type', value: 'text/plain', body: 'ok'};

function pairs(list) {
  return list.flatMap((name, i) => (i % 2 || name[0] === ':' ? [] : [[name, list[i + 1]]]));
}

// The way that Node's manual gives to read a request's URL. Routers split it before they decode.
function route(target) {
  try {
    const path = new URL(target, 'http://base.test').pathname;
    return [path.replace(/%(?!2f)([0-9a-f]{2})/gi,
                         (_, hex) => String.fromCharCode(parseInt(hex, 16)))];
  } catch {
    return [];
  }
}

// As Express reads a body: inflated, and in the declared character set.
function parse(request, body) {
  try {
    const charset = /charset="?([\w-]+)/i.exec(request.headers['content-type'])?.[1];
    const plain = request.headers['content-encoding'] === 'gzip' ? zlib.gunzipSync(body) : body;
    return JSON.parse(new TextDecoder(charset).decode(plain));
  } catch {
    return null;
  }
}

function serve(address, port, request, response) {
  const {socket, headers} = request;
  const seen = {
    address, port, peer: socket.remotePort ?? 0, version: `HTTP/${request.httpVersion}`,
    tls: port % 1000 === 443, sni: socket.servername || '',
    hosts: [headers[':authority'], headers.host].filter((host) => host !== undefined),
    method: request.method, target: request.url, paths: route(request.url),
    headers: pairs(request.rawHeaders),
  };
  const chunks = [];
  let reported = false;
  function finish(whole) {
    if (reported) return;
    reported = true;
    const body = Buffer.concat(chunks);
    report({...seen, whole, body: body.toString('latin1'), trailers: pairs(request.rawTrailers),
            json: body.includes('{') || body[0] === 0x1f ? parse(request, body) : null});
    if (!whole) return;
    const reply = settings.replies[seen.paths[0]?.replace(/%2f/gi, '/')] ?? OK;
    response.writeHead(reply.status,
                       {[reply.header]: reply.value, 'Content-Length': reply.body.length});
    response.end(reply.body);
  }
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => finish(!request.aborted));
  for (const event of ['aborted', 'error', 'close']) request.on(event, () => finish(false));
}

for (const address of settings.addresses) {
  const secure = (port) => ({
    cert: fs.readFileSync(settings.certificate), key: fs.readFileSync(settings.key),
    allowHTTP1: true,
    SNICallback(sni, proceed) {
      report({address, port, peer: this.remotePort ?? 0, hello: sni});
      proceed(null);
    },
  });
  const servers = [[80, http.createServer()], [8080, http2.createServer()],
                   [443, http2.createSecureServer(secure(443))],
                   [8443, https.createServer(secure(8443))]];
  for (const [port, server] of servers) {
    server.on('request', (request, response) => serve(address, port, request, response));
    server.listen(port, address);
  }
}
