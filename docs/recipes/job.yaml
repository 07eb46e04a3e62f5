apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 5
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {containerName: train, operator: In, values: [42]}
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: IMAGE  # with postmortem installed
          securityContext:
            capabilities: {add: [SYS_PTRACE]}
          env:
            - {name: DUMPS, value: /dumps}
          volumeMounts:
            - {name: dumps, mountPath: /dumps}
          command:
            - sh
            - -c
            - |
              dumps="$DUMPS/`hostname`"
              postmortem run --kill -o "$dumps" \
                --on-failure 'echo "$POSTMORTEM_ACTION" >"$POSTMORTEM_DIR/action"' -- "$@" &
              trap 'kill $!' TERM
              until wait $!; status=$?; ! kill -0 $! 2>/dev/null; do :; done
              grep -qsx fix "$dumps/action" && exit 42
              exit $status
            - sh
          args: [torchrun, --nproc-per-node=8, train.py]
      volumes:
        - name: dumps
          persistentVolumeClaim: {claimName: dumps}
