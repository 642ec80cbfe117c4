packages:
  - packages/*
  - jepsen-like-tests
engineStrict: true
# `npm test` must not stop to ask, whatever made the node_modules that it finds.
confirmModulesPurge: false
# Each of these ships its binary inside a package, so none needs its install script.
ignoredBuiltDependencies:
  - "@bufbuild/buf"
  - classic-level
  - esbuild
  - protobufjs
