import { expect } from "chai";
import { BROKER_KEYS } from "../src/broker-conf.js";
import { parseBrokerConf, parseNameServerConf, portableSettings } from "../src/index.js";
import { UNSUPPORTED_BROKER_KEYS, UNSUPPORTED_NAME_SERVER_KEYS } from "../src/unsupported-keys.js";

const broker = (text, environment?) => parseBrokerConf("b.conf", text, { environment });
const nameServer = (text) => parseNameServerConf("b.conf", text);
const SECURED = "aclEnable=true\ntls.server.mode=enforcing\nsecretsDir=secrets\n";
const RAFT = "enableDLegerCommitLog=true\nbrokerName=a\ndLegerSelfId=n0\ndLegerPeers=n0-127.0.0.1:1\n";

const ON = ["true", "false"];
const PLUG_IN = ["com.example.Ldap", "org.apache.rocketmq.auth.authentication.provider.DefaultAuthenticationProvider"];
/** For each key, a value that is refused, one that is not, and the lines that it takes for the first to count. */
const SHARED = {
  authenticationEnabled: ON,
  authorizationEnabled: ["yes", "FALSE"],
  authenticationProvider: PLUG_IN,
  authenticationMetadataProvider: PLUG_IN,
  authenticationStrategy: PLUG_IN,
  authorizationProvider: PLUG_IN,
  authorizationMetadataProvider: PLUG_IN,
  authorizationStrategy: PLUG_IN,
  useTLS: ON,
  "tls.config.file": ["/etc/tls.properties", ""],
  socksProxyConfig: ['{"0.0.0.0/0":{"addr":"proxy:1080","password":"hidden"}}', "{}"],
};
const OF_BROKERS = {
  ...SHARED,
  enableControllerMode: ON,
  enableSlaveActingMaster: ON,
  inSyncReplicas: ["3", "2", "brokerRole=SYNC_MASTER"],
  minInSyncReplicas: ["3", "1", "brokerRole=SYNC_MASTER"],
  duplicationEnable: ON,
  brokerConfigPaths: ["a.conf:b.conf", ""],
  messageStorePlugIn: ["org.apache.rocketmq.tieredstore.TieredMessageStore", ""],
  readOnlyCommitLogStorePaths: ["/old", ""],
  storePathDLedgerCommitLog: ["/fast", "", RAFT],
  fetchNamesrvAddrByAddressServer: ON,
  fetchNameSrvAddrByDnsLookup: ON,
  rejectPullConsumerEnable: ON,
  startAcceptSendRequestTimeStamp: [`${Date.now() + 86_400_000}`, "0"],
  timerStopEnqueue: ON,
  timerStopDequeue: ON,
  timerMaxDelaySec: ["259201", "259200"],
  enableLmq: ON,
  enableMultiDispatch: ON,
};
const OF_NAME_SERVERS = {
  ...SHARED,
  enableControllerInNamesrv: ON,
  clusterTest: ON,
  enableAllTopicList: ON.toReversed(),
  enableTopicList: ON.toReversed(),
};

describe("RocketMQ's keys", () => {
  for (const [server, parse, cases, table] of [
    ["broker", broker, OF_BROKERS, UNSUPPORTED_BROKER_KEYS],
    ["name server", nameServer, OF_NAME_SERVERS, UNSUPPORTED_NAME_SERVER_KEYS],
  ] as const) {
    it(`stop a ${server} at the values that ask for what it does not do, misspelt or not`, () => {
      expect(cases).to.have.keys(Object.keys(table));
      for (const [key, [refused, harmless, more = ""]] of Object.entries(cases)) {
        expect(() => parse(`${key}=${refused}\n${more}`)).to.throw(`b.conf:1: ${key} ${table[key].problem}`);
        expect(() => parse(`${key}x=${refused}\n${more}`)).to.throw(`did you mean ${key}?`);
        expect(parse(`${key}=${harmless}\n${more}`).warnings.join()).to.not.contain("unknown key");
        expect(parse(`${key}x=${harmless}\n${more}`).warnings.join()).to.contain("unknown key");
      }
    });
  }

  it("pass where other keys give what they ask for, or RocketMQ too ignores them", () => {
    for (const text of [
      `${SECURED}authenticationEnabled=true\nauthorizationEnabled=true\nuseTLS=true`,
      `${RAFT}enableSlaveActingMaster=true\nbrokerRole=SYNC_MASTER\ninSyncReplicas=3`,
      "inSyncReplicas=3\nstorePathDLedgerCommitLog=/fast",
      "fetchNamesrvAddrByAddressServer=true\nnamesrvAddr=127.0.0.1:9876",
    ])
      expect(broker(text).warnings.join()).to.contain("no effect");
  });

  it("count as variables too, and aclEnable=false does not override RocketMQ 5's switch", () => {
    expect(() => broker("", { ORDO_AUTHENTICATION_ENABLED: "true" })).to.throw("asks for access control");
    expect(() => broker("aclEnable=false\nauthorizationEnabled=true")).to.throw("asks for access control");
    const ofClients = ["ACCESS_KEY", "SECRET_KEY", "TLS_CA", "TLS_CERT", "TLS_KEY"].map((name) => [
      `ORDO_${name}`,
      "x",
    ]);
    expect(broker("", Object.fromEntries(ofClients)).warnings).to.deep.equal([]);
  });

  it("do not keep a conf from being tried in a scratch cluster", () => {
    const { settings } = portableSettings("b.conf", `${SECURED}authenticationEnabled=true\nmaxMessageSize=100`);
    expect(settings).to.deep.equal({ maxMessageSize: "100" });
  });

  it("are each of one kind", () => {
    const keys = [...Object.keys(BROKER_KEYS.schema.shape), ...BROKER_KEYS.ignored].map((key) => key.toLowerCase());
    expect(keys.filter((key, i) => keys.indexOf(key) !== i)).to.deep.equal([]);
  });

  it("give a broker its permission, and have it refuse transactions", () => {
    expect(broker("").config).to.include({ permission: 6, rejectTransactions: false });
    const { config } = broker("brokerPermission=5\nrejectTransactionMessage=true");
    expect(config).to.include({ permission: 4, rejectTransactions: true });
  });

  it("run a master as brokerId 0, whatever its file says", () => {
    for (const role of ["", "brokerRole=SYNC_MASTER"]) {
      const { config, warnings } = broker(`brokerId=1\n${role}`);
      expect(config).to.deep.equal(broker(`brokerId=0\n${role}`).config);
      expect(warnings).to.deep.equal(["brokerId is 1, but a master runs as 0; a slave needs brokerRole=SLAVE"]);
    }
  });

  for (const [text, message] of Object.entries({
    "storePathCommitLog=/a,/b": "a store cannot be spread over folders",
    "storePathRootDir=/a,/b": "a store cannot be spread over folders",
    "fileReserveTime=720": "did you mean fileReservedTime?",
    "storePathRootDr=/data": "did you mean storePathRootDir?",
    "brokerPermision=4": "did you mean brokerPermission?",
    "aclEnable=false\nbindAdress=127.0.0.1": "did you mean bindAddress?",
    "enableACL=true": "enableACL is not a key, and access control is off",
    "enableAuthentication=true": "access control is off",
    "ssl.enabled=true": "TLS is off",
  })) {
    it(`refuse ${JSON.stringify(text)}`, () => void expect(() => broker(text)).to.throw(message));
  }

  it("only warn of an unknown key that merely has such letters in it", () => {
    expect(broker("accessLogToOracle=true").warnings).to.deep.equal(['b.conf:1: unknown key "accessLogToOracle"']);
  });

  describe("as its own tools print them", () => {
    const harmless = Object.entries(OF_BROKERS).map(([key, [, value]]) => [key, value]);
    const pairs = [
      ...Object.entries({ brokerName: "shop", brokerIP1: "192.0.2.1", aclEnable: "false", dLegerPeers: "" }),
      ...BROKER_KEYS.ignored.map((key) => [key, Object.fromEntries(harmless)[key] ?? "hidden"]),
    ];
    const plain = pairs.map(([key, value]) => `${key}=${value}\n`);
    const table = `============192.0.2.1:10911============\n${pairs.map(([key, value]) => `${key.padEnd(50)}=  ${value}\n`).join("")}`;

    for (const [tool, text] of Object.entries({
      "mqbroker 4": plain.map((line) => `2024-05-06 07\\:08\\:09 INFO main - ${line}`).join(""),
      "mqbroker 5": plain.map((line) => `2024-05-06 07:08:09 INFO main - ${line}`).join(""),
      getBrokerConfig: table,
    })) {
      it(`are read from ${tool}, with one short warning and no value shown`, () => {
        const { config, warnings } = broker(text);
        expect(config).to.include({ brokerName: "shop", advertisedAddress: "192.0.2.1:10911" });
        expect(warnings).to.have.length(1);
        expect(warnings[0]).to.match(/^b\.conf: these keys have no effect here: .{1,400} and \d+ more$/);
        expect(JSON.stringify([config, warnings])).to.not.contain("hidden");
      });
    }

    it("are refused for several servers at once", () =>
      void expect(() => broker(table + table)).to.throw("the settings of several servers"));
  });
});
