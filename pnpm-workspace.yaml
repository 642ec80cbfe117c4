packages:
  - packages/*
engineStrict: true
# Each of these ships its binary inside a package, so none needs its install script.
ignoredBuiltDependencies:
  - "@bufbuild/buf"
  - classic-level
  - esbuild
  - protobufjs
