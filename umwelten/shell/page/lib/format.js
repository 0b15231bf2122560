// Numbers and times as people read them.

const dollars = (digits) =>
  new Intl.NumberFormat("en-US", {
    style: "currency",
    currency: "USD",
    minimumFractionDigits: 2,
    maximumFractionDigits: digits,
  });
const [CENTS, FINE, FINEST] = [2, 4, 6].map(dollars);
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });

/** An unknown price is unknown, and a tiny one is not zero. */
export const money = (micros) =>
  micros == null ? "unknown" : (micros < 100 ? FINEST : micros < 1e6 ? FINE : CENTS).format(micros / 1e6);

export const count = (number) => (number < 10_000 ? number.toLocaleString() : COMPACT.format(number));

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function moment(given, more = {}) {
  const [date, now] = [new Date(given), new Date()];
  if (Number.isNaN(date.getTime())) return "";
  const day = date.toDateString() === now.toDateString() ? {} : { month: "short", day: "numeric" };
  const year = date.getFullYear() === now.getFullYear() ? {} : { year: "numeric" };
  return date.toLocaleString(undefined, { ...year, ...day, hour: "numeric", minute: "2-digit", ...more });
}

/** Whoever has the API key has no name of their own. */
export const nameOf = (userId) => (userId === "bearer-user" ? "Operator" : userId);

export const dotted = (...facts) => facts.filter(Boolean).join(" · ");

export const spent = ({ tokens, costMicros }) =>
  dotted(tokens && counted(tokens, "token"), costMicros && money(costMicros));

/** Signs that would hide or reorder text are spelled out, so that a person approves what will really run. */
export const plain = (text) =>
  text.replace(/[^\P{C}\n\t]|[\u2028\u2029]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);
