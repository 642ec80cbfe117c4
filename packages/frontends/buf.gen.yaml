# The schema is the one that rocketmq-client-nodejs ships. scripts/build.js names its folder.
version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    strategy: all
    opt:
      - importSuffix=.js
      - outputServices=grpc-js
      - outputClientImpl=false
      - oneof=unions-value
      - enumsAsLiterals=true
      # A plain object would lose a property named __proto__.
      - useMapType=true
      - useDate=false
      - comments=false
      - outputJsonMethods=false
      - outputPartialMethods=false
      - exportCommonSymbols=false
