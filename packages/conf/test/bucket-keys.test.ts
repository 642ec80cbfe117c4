/** Tests the keys of the bucket for archives. */
import { expect } from "chai";
import { parseBrokerConf } from "../src/index.js";

const parse = (text) => parseBrokerConf("b.conf", text);

describe("the keys of a bucket", () => {
  it("give one URL however the place is written, and print it", () => {
    for (const url of ["s3://history/a/b", "S3://history/a/b/", "s3://history//a//b  # old"]) {
      const { config } = parse(`archiveBucket=${url}\narchiveEndpoint=HTTPS://S3.example.com:9000/`);
      const endpoint = "https://s3.example.com:9000";
      expect(config.archiveBucket).to.deep.equal({ url: "s3://history/a/b", endpoint, region: null });
      expect(config.settings.filter(({ key }) => key.startsWith("archive"))).to.deep.equal([
        { key: "archiveBucket", value: "s3://history/a/b", shared: true },
        { key: "archiveDeleteDelay", value: "21600000", shared: false },
        { key: "archiveEndpoint", value: endpoint, shared: true },
      ]);
    }
  });

  for (const [line, words] of Object.entries({
    "archiveBucket=history": "it must be like s3://bucket",
    'archiveBucket="s3://history"': "it must be like s3://bucket",
    "archiveBucket=https://history.s3.example.com": "a server's URL goes in archiveEndpoint",
    "archiveBucket=s3://History": "lower-case letters",
    "archiveBucket=s3://host:9000/history": "a bucket's name",
    "archiveBucket=s3://history/a/../b": "no folder named . or ..",
    "archiveBucket=s3://history/${ENV}": "the prefix must be",
    "archiveEndpoint=s3.example.com:9000": "it must be one URL",
    "archiveEndpoint=http://a:1;http://b:1": "it must be one URL",
    "archiveEndpoint=http://a:99999": "it must be one URL",
    "archiveRegion=EU (Ireland)": "the code of a region",
    "archiveBuket=s3://history": "did you mean archiveBucket?",
    "archiveEndpont=http://a": "did you mean archiveEndpoint?",
  })) {
    it(`refuse ${line}`, () => {
      expect(() => parse(`\n${line}`))
        .to.throw(words)
        .with.property("message")
        .that.matches(/^b\.conf:2: archive/);
    });
  }

  it("refuse credentials in a URL, without printing them", () => {
    for (const line of ["archiveBucket=s3://key:hush@history", "archiveEndpoint=https://a?secret=hush"])
      expect(() => parse(line))
        .to.throw("credentials go in")
        .with.property("message")
        .that.does.not.contain("hush");
  });

  it("warn of an endpoint without a bucket", () => {
    const { config, warnings } = parse("archiveEndpoint=http://a");
    expect(config.archiveBucket).to.equal(null);
    expect(warnings.join()).to.contain("archiveBucket is not set");
  });
});
