// Makes every TCP listener of a Node process bind to 127.0.0.1. Passing a host
// to listen() would make it asynchronous, and the suite reads the port at once.
const net = require("node:net");
const bind = net.Server.prototype._listen2;
if (typeof bind !== "function") throw new Error("cannot force listeners onto loopback in this version of Node");
net.Server.prototype._listen2 = function (address, port, family, ...rest) {
  return family === -1 ? bind.call(this, address, port, family, ...rest) : bind.call(this, "127.0.0.1", port, 4, ...rest);
};
