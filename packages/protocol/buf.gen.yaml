version: v2
clean: true
inputs:
  - directory: proto
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    strategy: all
    opt:
      - importSuffix=.js
      - outputServices=generic-definitions
      - oneof=unions-value
      # Enum values are spelt as the string literals that the code uses.
      - enumsAsLiterals=true
      - stringEnums=true
      - unrecognizedEnum=false
      - outputJsonMethods=false
      - outputPartialMethods=false
      - exportCommonSymbols=false
