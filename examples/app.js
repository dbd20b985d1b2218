// Something to profile: it writes a log, reads it back and sums it up, again and again.
// usage: node app.js [SECONDS]
'use strict';
const fs = require('fs');
const os = require('os');
const path = require('path');
const zlib = require('zlib');

function generate(lines) {
  let text = '';
  for (let i = 0; i < lines; i++) {
    text += `${1700000000 + i} /item/${(i * 7919) % 500} ${(i * 31) % 900}\n`;
  }
  return text;
}

function checksum(bytes) {
  let hash = 0x811c9dc5 | 0;
  for (let i = 0; i < bytes.length; i++) {
    hash = Math.imul(hash ^ bytes[i], 0x01000193);
  }
  return hash;
}

function parse(text) {
  const totals = new Map();
  for (const line of text.split('\n')) {
    const [, item, milliseconds] = line.split(' ');
    totals.set(item, (totals.get(item) ?? 0) + Number(milliseconds));
  }
  return totals;
}

function round(file) {
  const log = Buffer.from(generate(5000));
  fs.writeFileSync(file, zlib.gzipSync(log, {level: 1}));
  const copy = zlib.gunzipSync(fs.readFileSync(file));
  for (let i = 0; i < 5; i++) {
    if (checksum(copy) !== checksum(log)) throw new Error('the log has changed');
  }
  return parse(copy.toString());
}

const directory = fs.mkdtempSync(path.join(os.tmpdir(), 'app-'));
for (const end = Date.now() + 1000 * Number(process.argv[2] ?? 5); Date.now() < end;) {
  round(path.join(directory, 'log.gz'));
}
fs.rmSync(directory, {recursive: true});
