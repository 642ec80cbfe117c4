/** This module lists the API calls that read from the cluster. */
import { apiCall } from "./call.js";
import { cluster } from "./cluster.js";
import { group, groups } from "./consumer-groups.js";
import { deadLetterGroups, deadLetters } from "./dead-letters.js";
import { message, messages, tracks } from "./messages.js";
import { topic, topicNames, topics } from "./topics.js";

const session = apiCall({}, ({ account }) => ({ account }));

/** Each view is served as `GET /api/NAME`, and changes nothing. */
export const VIEWS = {
  session,
  cluster,
  topicNames,
  topics,
  topic,
  groups,
  group,
  messages,
  message,
  tracks,
  deadLetterGroups,
  deadLetters,
};
