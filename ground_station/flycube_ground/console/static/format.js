// Times and numbers as the operator reads them. Every time is UTC.

const iso = (utcS) => new Date(utcS * 1000).toISOString();

export const clock = (utcS) => iso(utcS).slice(11, 19);
export const dateTime = (utcS) => `${iso(utcS).slice(0, 10)} ${clock(utcS)}`;

/** A datetime-local input read as UTC, whatever the browser's zone. Null when empty. */
export const inputUtcS = (input) => (input.value ? Math.round(input.valueAsNumber / 1000) : null);

export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(whole / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${whole % 60} s` : `${whole} s`;
}

export const ago = (utcS, status) => `${duration(status.utc_s - utcS)} ago`;
export const percent = (share) => `${(share * 100).toFixed(1)}%`;
export const bytes = (count) => (count < 1000 ? `${count} B` : `${(count / 1000).toFixed(1)} kB`);
export const plural = (count, one, many) => `${count} ${count === 1 ? one : many}`;

export const plain = (value) =>
  typeof value === "number" ? String(Number(value.toFixed(2))) : (value ?? "no value");

export function satelliteName(nodeId, status) {
  return status.satellites.find((each) => each.node_id === nodeId)?.name ?? `Node ${nodeId}`;
}
