/** Tests that `ordo admin` parses the command lines of RocketMQ's mqadmin, or says why it cannot. */
import { expect } from "chai";
import { failureOf } from "../../../test/support/basics.js";
import { runHere, wordsOf } from "./support.js";

const printJson = (options) => void process.stdout.write(JSON.stringify(options));
const optionsOf = async (line) => JSON.parse((await runHere(wordsOf(line), printJson)).stdout);

describe("mqadmin's command lines, as they are read", () => {
  const local = (...fields) => new Date(2030, ...fields).getTime();

  // Each flag of mqadmin 4.9 and 5, as its letter, its long name and a value.
  for (const [command, flags] of Object.entries({
    clusterList: "m moreStats, i interval 5, c clusterName C",
    brokerStatus: "b brokerAddr h:1, c clusterName C",
    getBrokerConfig: "b brokerAddr h:1, c clusterName C",
    wipeWritePerm: "b brokerName a",
    addWritePerm: "b brokerName a",
    updateTopic:
      "b brokerAddr h:1, c clusterName C, t topic T, r readQueueNums 4, w writeQueueNums 4, p perm 6, o order true, " +
      "u unit false, s hasUnitSub false, a attributes +message.type=FIFO",
    deleteTopic: "t topic T, c clusterName C",
    topicList: "c clusterModel",
    topicRoute: "t topic T, l list",
    topicStatus: "t topic T, c cluster C",
    updateSubGroup:
      "b brokerAddr h:1, c clusterName C, g groupName G, s consumeEnable true, m consumeFromMinEnable false, " +
      "d consumeBroadcastEnable true, o consumeMessageOrderly true, q retryQueueNums 1, r retryMaxTimes 16, " +
      "i brokerId 0, w whichBrokerWhenConsumeSlowly 1, a notifyConsumerIdsChanged true",
    deleteSubGroup: "b brokerAddr h:1, c clusterName C, g groupName G, r removeOffset true",
    consumerProgress: "g groupName G, t topicName T, s showClientIP true, c cluster C",
    consumerConnection: "g consumerGroup G, b brokerAddr h:1",
    consumerStatus: "g consumerGroup G, i clientId x, b brokerAddr h:1, s jstack",
    producerConnection: "g producerGroup G, t topic T",
    resetOffsetByTime:
      "g group G, t topic T, s timestamp 0, f force true, b broker h:1, q queue 1, o offset 2, c cluster C",
    queryMsgById:
      "t topic T, i msgId A, g consumerGroup G, s sendMessage false, u unitName U, f bodyFormat GBK, c cluster C",
    queryMsgByKey: "t topic T, k msgKey K, b beginTimestamp 0, e endTimestamp 1893456000000, m maxNum 5, c cluster C",
    queryMsgByOffset: "t topic T, b brokerName a, i queueId 0, o offset 3, f bodyFormat UTF-8",
    printMsg:
      "t topic T, c charsetName UTF-8, s subExpression A||B, b beginTimestamp 0, e endTimestamp 9, d printBody true",
    sendMessage: "t topic T, p body x, k key K, c tags A, b broker a, i qid 0, m msgTraceEnable true",
    consumeMessage:
      "t topic T, b brokerName a, i queueId 0, o offset 0, g consumerGroup G, s beginTimestamp 0, e endTimestamp 9, " +
      "c MessageNumber 3",
  })) {
    it(`${command} takes every flag, in every spelling`, async () => {
      const rows = `${flags}, n namesrvAddr h:1;h:2`.split(", ").map((flag) => flag.split(" "));
      const read = (name, spell) => optionsOf(`${name} ${rows.map(spell).join(" ")}`);
      const short = await read(command, ([letter, , value = ""]) => `-${letter} ${value}`);
      for (const spell of [
        ([, long, value = ""]) => `--${long} ${value}`,
        ([, long, value = ""]) => `-${long} ${value}`,
        ([, long, value]) => `--${long}${value ? `=${value}` : ""}`,
        ([letter, , value]) => `-${letter}${value ? `=${value}` : ""}`,
      ])
        expect(await read(command.toLowerCase(), spell)).to.deep.equal(short);
    });
  }

  for (const [line, expected] of [
    ["UPDATETOPIC -tOrders --clus Shop -r8", { topic: "Orders", clusterName: "Shop", readQueueNums: 8 }],
    ['updateTopic -n "a:1;b:2;" -p 7 -t Orders\r', { namesrvAddr: ["a:1", "b:2"], perm: 6, topic: "Orders" }],
    ["updateTopic -t T -a +message.type=Delay,+cleanup.policy=DELETE \r", { attributes: { messageType: "DELAY" } }],
    ["updateTopic -t T -a -message.type -o TRUE", { attributes: {}, order: true }],
    ["wipeWritePerm --brokerAddr a", { brokerAddr: "a" }],
    ["deleteSubGroup -r -g G", { removeOffset: true, groupName: "G" }],
    ["sendMessage -t T -p ' \"a\" '", { body: ' "a" ' }],
    ["sendMessage -t T -p -V", { body: "-V" }],
    ["sendMessage -t T --body=-t", { body: "-t" }],
    ["resetOffsetByTime -g G -t T -s -1 -c -q -1", { timestamp: "last", queue: "any" }],
    ["resetOffsetByTime -g G -t T -s 2030-2-3#4:05:06:7 --cplus", { timestamp: local(1, 3, 4, 5, 6, 7) }],
    ["resetOffsetByTime -g G -t T -s '2030-02-03 04:05:06:070'", { timestamp: local(1, 3, 4, 5, 6, 70) }],
    ["queryMsgByKey -t T -k K -b 1 -e 9223372036854775807", { beginTimestamp: 1, endTimestamp: "last" }],
  ]) {
    it(JSON.stringify(line), async () => expect(await optionsOf(line)).to.deep.include(expected));
  }

  for (const [line, cause] of [
    ["updateTopic -t -c Shop", "-t, --topic <topic> has no value"],
    ["updateTopic -t A -t B", "is given twice"],
    ["updateTopic \u2013t A", "typographic dash"],
    ["updateTopic -t T -o yes", "true or false"],
    ["updateTopic -t T -p 0", "2, 4 or 6"],
    ["updateTopic -t T -a +message.type=LITE", "no topics of other types"],
    ["updateTopic -t T -a +message.typ=FIFO", "no attribute message.typ"],
    ["updateTopic -t T -a +cleanup.policy=COMPACTION", "No topic is compacted"],
    ["updateTopic -t T -a +reserve.time=720", "fileReservedTime"],
    ["updateSubGroup -g G -q 0", "use -r 0"],
    ['updateSubGroup -g G -p {"type":"EXPONENTIAL"}', "messageDelayLevel"],
    ["updateSubGroup -g G --attributes +lite.bind.topic=T", "has no attributes"],
    ["resetOffsetByTime -g G -t T -s 1893456000", "in milliseconds, that is 1893456000000"],
    ["resetOffsetByTime -g G -t T -s 20300203040506", "It must be first, last"],
    ["resetOffsetByTime -g G -t T -s -3600000", "Times are not relative"],
    ["queryMsgById -i A -g G -d client", "out of turn"],
    ["printMsg -t T -l parent", "no light message queues"],
    ["printMsg -t T -c 10", "character set"],
    ["sendMessage -t T -p hello world", "too many arguments"],
    ["updatetopicperm -t T -p 4", "mqadmin's updateTopicPerm is not a command here: use updateTopic"],
    ["help statsAll", "use consumerProgress"],
    ["createUser -u a -p b", "accounts file"],
    ["topicLsit", "did you mean topicList?"],
  ]) {
    it(`refuses ${line}`, async () => expect((await failureOf(optionsOf(line))).message).to.contain(cause));
  }
});
