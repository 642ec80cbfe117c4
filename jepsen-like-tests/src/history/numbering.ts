/** A history numbers nodes and queues across its broker groups: those of the second broker group begin at 100. */
export const NUMBERS_PER_GROUP = 100;

export function nodeNamed(group: number, position: number): string {
  return `n${group * NUMBERS_PER_GROUP + position}`;
}

export function brokerNamed(group: number): string {
  return group === 0 ? "chaos" : `chaos-${group}`;
}

export function queueOf({ brokerName, queueId }: { brokerName: string; queueId: number }): number {
  return Number(/-(\d+)$/.exec(brokerName)?.[1] ?? 0) * NUMBERS_PER_GROUP + queueId;
}

export function groupOfQueue(queue: number): number {
  return Math.floor(queue / NUMBERS_PER_GROUP);
}
