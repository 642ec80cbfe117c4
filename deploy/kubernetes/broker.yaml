# A 3-node group. It needs Kubernetes 1.28 or newer, three machines and a default storage class.
apiVersion: v1
kind: Service
metadata:
  name: ordomq-broker
spec:
  clusterIP: None
  # A node becomes ready only after its peers have reached it by name.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: ordomq, app.kubernetes.io/instance: ordomq-broker }
  ports:
    - { name: client, port: 10911 }
    - { name: http, port: 10912 }
    - { name: peer, port: 40911 }
---
# The stable address, for RocketMQ's classic clients. It leads to any ready node.
apiVersion: v1
kind: Service
metadata:
  name: ordomq-broker-stable
spec:
  selector: { app.kubernetes.io/name: ordomq, app.kubernetes.io/instance: ordomq-broker }
  ports:
    - { name: client, port: 10911, targetPort: client }
    - { name: vip, port: 10909, targetPort: client }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ordomq-broker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: ordomq, app.kubernetes.io/instance: ordomq-broker }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ordomq-broker
spec:
  serviceName: ordomq-broker
  # Not a way to scale: the members are those in the log. See docs/deployment.md.
  replicas: 3
  # The group forms only once all its members have started. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  # Time for clients' DNS caches to learn the pod's new address.
  minReadySeconds: 30
  selector:
    matchLabels: { app.kubernetes.io/name: ordomq, app.kubernetes.io/instance: ordomq-broker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ordomq, app.kubernetes.io/instance: ordomq-broker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/scheme: https, prometheus.io/port: "10912" }
    spec:
      # A broker serves its classic clients for up to 40 s, and then takes up to 20 s.
      terminationGracePeriodSeconds: 70
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app.kubernetes.io/name: ordomq, app.kubernetes.io/instance: ordomq-broker }
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: ordomq, app.kubernetes.io/instance: ordomq-broker }
      containers:
        - name: broker
          image: ordomq:0.1.0
          args: [broker]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: POD_INDEX
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" } }
            - { name: ORDO_BROKER_NAME, value: broker-a }
            - name: ORDO_NAMESRV_ADDR
              value: ordomq-namesrv-0.ordomq-namesrv:9876;ordomq-namesrv-1.ordomq-namesrv:9876
            - { name: ORDO_ENABLE_DLEGER_COMMIT_LOG, value: "true" }
            - name: ORDO_DLEGER_PEERS
              value: n0-ordomq-broker-0.ordomq-broker:40911;n1-ordomq-broker-1.ordomq-broker:40911;n2-ordomq-broker-2.ordomq-broker:40911
            - { name: ORDO_DLEGER_SELF_ID, value: n$(POD_INDEX) }
            - { name: ORDO_BROKER_IP1, value: $(POD_NAME).ordomq-broker.$(POD_NAMESPACE).svc }
            - { name: ORDO_STABLE_ADDRESS, value: "ordomq-broker-stable.$(POD_NAMESPACE).svc:10911" }
            - { name: ORDO_STORE_PATH_ROOT_DIR, value: /var/lib/ordomq/store }
            - { name: ORDO_BIND_ADDRESS, value: 0.0.0.0 }
            - { name: ORDO_LISTEN_PORT, value: "10911" }
            - { name: ORDO_HTTP_PORT, value: "10912" }
            - { name: ORDO_ACL_ENABLE, value: "true" }
            - { name: ORDO_TLS_SERVER_MODE, value: enforcing }
            - { name: ORDO_SECRETS_DIR, value: /etc/ordomq/secrets }
          ports:
            - { name: client, containerPort: 10911 }
            - { name: http, containerPort: 10912 }
            - { name: peer, containerPort: 40911 }
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: HTTPS }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: a throttled leader misses its heartbeats.
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /var/lib/ordomq }
            - { name: secrets, mountPath: /etc/ordomq/secrets, readOnly: true }
      volumes:
        # docs/deployment.md makes this Secret. The mode is 0400, and fsGroup lets the server read it.
        - name: secrets
          secret: { secretName: ordomq-secrets, defaultMode: 256 }
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
