// The Substrate in a browser. The test vectors in tests/substrate hold it to the behaviour of the Python one.

export { Context, createContext } from "./context.js";
export { Fiber, mount } from "./fiber.js";
export { Loader } from "./loader.js";
export { SubstrateError, serviceKey } from "./services.js";
