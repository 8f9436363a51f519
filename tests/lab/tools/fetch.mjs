// SPDX-License-Identifier: BSD-3-Clause
// Fetches a URL with each of Node's three HTTP clients.
import { once } from "node:events";
import http2 from "node:http2";
import https from "node:https";
import { text } from "node:stream/consumers";

const url = process.argv[2];
const [reply] = await once(https.get(url), "response");
const session = http2.connect(url);

console.log(JSON.stringify({
    https: await text(reply),
    http2: await text(session.request({ ":path": "/" })),
    fetch: await (await fetch(url)).text(),
}));
session.close();
