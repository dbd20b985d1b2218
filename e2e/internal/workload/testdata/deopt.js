// A deoptimisation loop: unstable is optimised and thrown away twenty times a second, and steady once.
// usage: node --allow-natives-syntax --no-turbo-inlining deopt.js SECONDS
'use strict';

function unstable(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function steady(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 17 + i) | 0;
  return sum;
}

const cpuSeconds = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
console.log('READY');
for (const end = cpuSeconds() + Number(process.argv[2]); cpuSeconds() < end;) {
  %PrepareFunctionForOptimization(unstable);
  unstable(200000);
  %OptimizeFunctionOnNextCall(unstable);
  for (const until = cpuSeconds() + 0.05; cpuSeconds() < until;) {
    for (let i = 0; i < 500; i++) unstable(1000) + steady(1000);
  }
  %DeoptimizeFunction(unstable);
}
