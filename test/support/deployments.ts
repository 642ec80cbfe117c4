/**
 * Reads the files in deploy/ into servers: `{ hosts, args, env, conf, volume, secrets, probes }`. `hosts` are the names
 * by which its platform would find the server, `secrets` the folder where it would find those, and `probes` the
 * programs or URLs by which it would check it.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { expect } from "chai";
import { parse, parseAllDocuments } from "yaml";
import { ROOT } from "./processes.js";

export const deployFile = (path) => readFileSync(join(ROOT, "deploy", path), "utf8");
export const COMPOSE = parse(deployFile("compose.yaml"), { merge: true });
export const MANIFESTS = parse(deployFile("kubernetes/kustomization.yaml")).resources.flatMap((name) =>
  parseAllDocuments(deployFile(`kubernetes/${name}`)).map((document) => document.toJS()),
);
export const unitValue = (unit, key) =>
  new RegExp(`^${key}=(.*)`, "m").exec(deployFile(`systemd/ordomq-${unit}.service`))?.[1];

/** The line by which a section of the manual makes the secrets, with the variables that it sets for that. */
export function secureLineOf(page, title) {
  const [, section] = readFileSync(join(ROOT, "docs", page), "utf8").split(`\n## ${title}\n`);
  return /(?:^\w+=.*\n)?(?<=^|`)ordo secure [^`\n]*/m.exec(section)[0];
}

export function composeServers() {
  const { secure, ...servers } = COMPOSE.services;
  const mount = (volumes, wanted) => volumes.find((volume) => volume.startsWith(`${wanted}:`))?.split(":")[1];
  expect(mount(secure.volumes, "secrets")).to.equal(`${secure.command[secure.command.indexOf("--dir") + 1]}/secrets`);
  return Object.entries(servers).map(([name, { command, environment = {}, volumes, healthcheck }]) => ({
    hosts: [name],
    args: command,
    env: environment,
    volume: mount(volumes, name),
    secrets: mount(volumes, "secrets"),
    probes: [healthcheck.test.slice(1)],
  }));
}

export function kubernetesServers(namespace = "default") {
  return MANIFESTS.filter(({ kind }) => kind === "StatefulSet").flatMap(({ metadata, spec }) =>
    Array.from({ length: spec.replicas }, (_, index) => {
      const [container] = spec.template.spec.containers;
      const pod = `${metadata.name}-${index}`;
      const fields = {
        "metadata.name": pod,
        "metadata.namespace": namespace,
        "metadata.labels['apps.kubernetes.io/pod-index']": `${index}`,
      };
      const env = {};
      for (const { name, value, valueFrom } of container.env)
        env[name] = valueFrom
          ? fields[valueFrom.fieldRef.fieldPath]
          : value.replaceAll(/\$\((\w+)\)/g, (all, earlier) => env[earlier] ?? all);
      const portOf = (wanted) => container.ports.find(({ name }) => name === wanted).containerPort;
      const mountOf = (wanted) => container.volumeMounts.find(({ name }) => name === wanted)?.mountPath;
      const services = MANIFESTS.filter(
        (each) =>
          each.kind === "Service" &&
          each.spec.clusterIP !== "None" &&
          isDeepStrictEqual(each.spec.selector, spec.template.metadata.labels),
      ).map((service) => service.metadata.name);
      return {
        hosts: [`${pod}.${spec.serviceName}`, ...services].flatMap((name) => [name, `${name}.${namespace}.svc`]),
        args: container.args,
        env,
        volume: mountOf("store"),
        secrets: mountOf(spec.template.spec.volumes.find(({ secret }) => secret.secretName === "ordomq-secrets").name),
        probes: [container.readinessProbe, container.livenessProbe].map(
          ({ httpGet }) => `${httpGet.scheme.toLowerCase()}://127.0.0.1:${portOf(httpGet.port)}${httpGet.path}`,
        ),
      };
    }),
  );
}

/** Both units on each of three machines, with the conf files that the manual installs there. */
export function systemdServers() {
  return [0, 1, 2].flatMap((machine) =>
    Object.entries({ namesrv: "namesrv.conf", broker: `broker-n${machine}.conf` }).map(([unit, file]) => {
      const [, command] = /^\/usr\/bin\/env ordo (.*)/.exec(unitValue(unit, "ExecStart"));
      const state = unitValue(unit, "StateDirectory");
      return {
        hosts: [`192.0.2.1${machine}`],
        args: command.split(" "),
        // These are the defaults, spelt out so that they can be moved.
        env: { ORDO_BIND_ADDRESS: "0.0.0.0", ORDO_HTTP_PORT: unit === "broker" ? "10912" : "4161" },
        conf: {
          path: `/etc/ordomq/${unit}.conf`,
          text: readFileSync(join(ROOT, "configs/three-machines", file), "utf8"),
        },
        volume: state && `/var/lib/${state}`,
        secrets: "/etc/ordomq/secrets",
        probes: [`https://127.0.0.1:${unit === "broker" ? 10912 : 4161}/readyz`],
      };
    }),
  );
}
