# Made by `make generate` from deploy/generator/rules. Edit it there.
groups:
- name: r2monitor-models
  rules:
  - alert: R2MonitorBias
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
        unless on (namespace, job, instance) r2monitor_build_info)))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 0s
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}critical{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} {{ if eq (print $labels.step) "coverage" }}misses its quantile by {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }}, being{{ else }}predicts {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }}{{ end }} too {{ if gt $value 0.0 }}low{{ else }}high{{ end }}: a large or lasting bias.{{ range printf "max(r2monitor_bias_tolerance{namespace=%q,job=%q,model=%q})" $labels.namespace $labels.job $labels.model | query }} Its tolerance is {{ printf (or (and (or (ge .Value 100.0) (le .Value -100.0)) "%.0f") "%.3g") .Value | reReplaceAll "^-" "" }}.{{ end }}{{ range printf "topk(1, r2monitor_segment_rank{namespace=%q,job=%q,model=%q} == 1)" $labels.namespace $labels.job $labels.model | query }} Its worst segment is {{ .Labels.dimension }}={{ .Labels.segment }}: http://{{ .Labels.instance }}/?model={{ with .Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with .Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with .Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorbias
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorModestBias
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="modest_bias"})
      unless on (namespace, job, model) max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
        unless on (namespace, job, instance) r2monitor_build_info)))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 1h
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} {{ if eq (print $labels.step) "coverage" }}misses its quantile by {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }}, being{{ else }}predicts {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }}{{ end }} too {{ if gt $value 0.0 }}low{{ else }}high{{ end }}.{{ range printf "max(r2monitor_bias_tolerance{namespace=%q,job=%q,model=%q})" $labels.namespace $labels.job $labels.model | query }} Its tolerance is {{ printf (or (and (or (ge .Value 100.0) (le .Value -100.0)) "%.0f") "%.3g") .Value | reReplaceAll "^-" "" }}.{{ end }}{{ range printf "topk(1, r2monitor_segment_rank{namespace=%q,job=%q,model=%q} == 1)" $labels.namespace $labels.job $labels.model | query }} Its worst segment is {{ .Labels.dimension }}={{ .Labels.segment }}: http://{{ .Labels.instance }}/?model={{ with .Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with .Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with .Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitormodestbias
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorSegmentBias
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="segment_bias"})
      unless on (namespace, job, model) (max by (namespace, job, model) (r2monitor_finding{finding="modest_bias"}) or max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
        unless on (namespace, job, instance) r2monitor_build_info))))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 1h
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} is biased in {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }} of its segments, though not as a whole.{{ range printf "topk(1, r2monitor_segment_rank{namespace=%q,job=%q,model=%q} == 1)" $labels.namespace $labels.job $labels.model | query }} Its worst segment is {{ .Labels.dimension }}={{ .Labels.segment }}: http://{{ .Labels.instance }}/?model={{ with .Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with .Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with .Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorsegmentbias
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorLowR2
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="low_r2"} or (last_over_time(r2monitor_finding{finding="low_r2"}[5m])
        unless on (namespace, job, instance) r2monitor_build_info)))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 0s
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}critical{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} {{ if gt $value 1.2 }}makes errors {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }} times as large as usual{{ else }}has a score that is surely past its limit{{ end }}.{{ range printf "max(r2monitor_rmse{namespace=%q,job=%q,model=%q})" $labels.namespace $labels.job $labels.model | query }} Its RMSE is {{ printf (or (and (or (ge .Value 100.0) (le .Value -100.0)) "%.0f") "%.3g") .Value | reReplaceAll "^-" "" }} in the worst window.{{ end }}{{ range printf "topk(1, r2monitor_segment_rank{namespace=%q,job=%q,model=%q} == 1)" $labels.namespace $labels.job $labels.model | query }} Its worst segment is {{ .Labels.dimension }}={{ .Labels.segment }}: http://{{ .Labels.instance }}/?model={{ with .Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with .Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with .Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorlowr2
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorGotWorse
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="worse"} or (last_over_time(r2monitor_finding{finding="worse"}[5m])
        unless on (namespace, job, instance) r2monitor_build_info)))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 0s
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}critical{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} has got much worse since its last page, or has a new fault.{{ range printf "max(r2monitor_rmse{namespace=%q,job=%q,model=%q})" $labels.namespace $labels.job $labels.model | query }} Its RMSE is {{ printf (or (and (or (ge .Value 100.0) (le .Value -100.0)) "%.0f") "%.3g") .Value | reReplaceAll "^-" "" }} in the worst window.{{ end }}{{ range printf "topk(1, r2monitor_segment_rank{namespace=%q,job=%q,model=%q} == 1)" $labels.namespace $labels.job $labels.model | query }} Its worst segment is {{ .Labels.dimension }}={{ .Labels.segment }}: http://{{ .Labels.instance }}/?model={{ with .Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with .Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with .Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorgotworse
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorErrorsGrew
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="errors_grew"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 1h
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} makes errors {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }} times as large as before.{{ range printf "max(r2monitor_rmse{namespace=%q,job=%q,model=%q})" $labels.namespace $labels.job $labels.model | query }} Its RMSE is {{ printf (or (and (or (ge .Value 100.0) (le .Value -100.0)) "%.0f") "%.3g") .Value | reReplaceAll "^-" "" }} in the worst window.{{ end }}{{ range printf "topk(1, r2monitor_segment_rank{namespace=%q,job=%q,model=%q} == 1)" $labels.namespace $labels.job $labels.model | query }} Its worst segment is {{ .Labels.dimension }}={{ .Labels.segment }}: http://{{ .Labels.instance }}/?model={{ with .Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with .Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with .Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorerrorsgrew
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorWorseThanMean
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="worse_than_mean"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 1h
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} is surely worse than the mean label.{{ range printf "topk(1, r2monitor_segment_rank{namespace=%q,job=%q,model=%q} == 1)" $labels.namespace $labels.job $labels.model | query }} Its worst segment is {{ .Labels.dimension }}={{ .Labels.segment }}: http://{{ .Labels.instance }}/?model={{ with .Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with .Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with .Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorworsethanmean
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorBrokenInput
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="broken_input"} or (last_over_time(r2monitor_finding{finding="broken_input"}[5m])
        unless on (namespace, job, instance) r2monitor_build_info)))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 0s
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}critical{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }}: the input {{ $labels.step }} looks broken, and the predictions moved with it.'
      runbook_url: docs/runbooks.md#r2monitorbrokeninput
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorInputChanged
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="odd_input"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 15m
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }}: {{ $labels.step }} is far from its usual state.'
      runbook_url: docs/runbooks.md#r2monitorinputchanged
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorWorseThanBaseline
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="worse_than_baseline"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 1h
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} surely loses to its baseline, with {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }} times its loss.
      runbook_url: docs/runbooks.md#r2monitorworsethanbaseline
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorNoPredictions
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="no_predictions"})
      unless on (namespace, job, model) (r2monitor_model_info unless on (namespace, job, model, instance) r2monitor_finding{finding="no_predictions"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 0s
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} has made no prediction for {{ humanizeDuration $value }}.
      runbook_url: docs/runbooks.md#r2monitornopredictions
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorNoLabels
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="no_labels"})
      unless on (namespace, job, model) (r2monitor_model_info unless on (namespace, job, model, instance) r2monitor_finding{finding="no_labels"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 5m
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} has had no labelled pair for {{ humanizeDuration $value }}.
      runbook_url: docs/runbooks.md#r2monitornolabels
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorLatePairs
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="late_pairs"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 30m
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} keeps getting pairs too old to be scored: {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }} so far.'
      runbook_url: docs/runbooks.md#r2monitorlatepairs
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorNothingMatches
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="nothing_matches"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 30m
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }}: {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }} labels in a row found no prediction.'
      runbook_url: docs/runbooks.md#r2monitornothingmatches
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorIdsReused
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="reused_ids"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 15m
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} has predictions ignored, as their ids are not new.
      runbook_url: docs/runbooks.md#r2monitoridsreused
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorIdsShared
    expr: |-
      (max by (namespace, job, model, step) (r2monitor_finding{finding="shared_ids"}))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 15m
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} seems to be scored on another model's labels.
      runbook_url: docs/runbooks.md#r2monitoridsshared
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorRecordsExpiring
    expr: |-
      (round(max by (namespace, job, model, side) (increase(r2monitor_join_expired_total[1d]))) >= 10
      unless max by (namespace, job, model, side) (increase(r2monitor_join_expired_total[1d]))
        <= on (namespace, job, model) group_left () 0.2 * (max by (namespace, job, model) (increase(r2monitor_join_predictions_total[1d]))
          or sum by (namespace, job) (max by (namespace, job, model) (increase(r2monitor_join_predictions_total[1d])))))
      * on (namespace, job, model) group_left (page) (
        max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
        or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
        or max by (namespace, job) (r2monitor_build_info))
    for: 15m
    labels:
      severity: '{{ if eq (print $labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: '{{ if $labels.model }}Model {{ $labels.model }}: {{ end }}{{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }} {{ $labels.side }}s expired unmatched in the last day.'
      runbook_url: docs/runbooks.md#r2monitorrecordsexpiring
      dashboard_url: /d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}
- name: r2monitor-daemon
  rules:
  - alert: R2MonitorDown
    expr: |-
      (group by (namespace, job) (up{job=~".*r2monitor.*"}
        or last_over_time(r2monitor_build_info[1d]))
      unless on (namespace, job) up == 1)
      or absent(group by (namespace, job) (up{job=~".*r2monitor.*"}
        or last_over_time(r2monitor_build_info[1d])))
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No r2monitor answers{{ with $labels.job }} in job {{ . }}{{ end }}, so its models are unwatched.
      runbook_url: docs/runbooks.md#r2monitordown
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorReplicaDown
    expr: up == 0 and on (namespace, job) r2monitor_build_info
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: r2monitor at {{ $labels.instance }} does not answer. Another replica does.
      runbook_url: docs/runbooks.md#r2monitorreplicadown
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorInputPaused
    expr: max by (namespace, job) (r2monitor_state_writable) == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: r2monitor takes no records in job {{ $labels.job }}, because it cannot write its state.
      runbook_url: docs/runbooks.md#r2monitorinputpaused
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorCheckpointFailing
    expr: increase(r2monitor_checkpoint_failures_total[15m]) > 0 or r2monitor_state_writable == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: r2monitor at {{ $labels.instance }} failed to write its state.
      runbook_url: docs/runbooks.md#r2monitorcheckpointfailing
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorReloadFailed
    expr: r2monitor_config_last_reload_successful == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: r2monitor at {{ $labels.instance }} refused its new config, and still runs the old one.
      runbook_url: docs/runbooks.md#r2monitorreloadfailed
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorRecordsRejected
    expr: |-
      max by (namespace, job, source, reason) (increase(r2monitor_records_rejected_total[1h])
        / ignoring (reason) group_left () increase(r2monitor_records_total[1h])) > 0.01
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: 'Source {{ $labels.source }}: {{ humanizePercentage $value }} of the last hour''s records were rejected as {{ $labels.reason }}.'
      runbook_url: docs/runbooks.md#r2monitorrecordsrejected
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorSourceDown
    expr: min by (namespace, job, source) (r2monitor_source_up) == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Source {{ $labels.source }} cannot be read.
      runbook_url: docs/runbooks.md#r2monitorsourcedown
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorSourceLagging
    expr: |-
      max by (namespace, job, source, unit) ((label_replace(r2monitor_source_lag_records, "unit", "records", "", "")
        or label_replace(r2monitor_source_lag_bytes, "unit", "bytes", "", ""))
      and ignoring (unit) (
        (r2monitor_source_lag_records > 10000 unless r2monitor_source_lag_records < 0.9 * r2monitor_source_lag_records offset 15m)
        or (r2monitor_source_lag_bytes > 10000000 unless r2monitor_source_lag_bytes < 0.9 * r2monitor_source_lag_bytes offset 15m)))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Source {{ $labels.source }} is {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }} {{ $labels.unit }} behind, and not catching up.
      runbook_url: docs/runbooks.md#r2monitorsourcelagging
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorSourceGap
    expr: max by (namespace, job, source) (increase(r2monitor_source_gaps_total[1h])) > 0
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: Source {{ $labels.source }} lost records before they could be read.
      runbook_url: docs/runbooks.md#r2monitorsourcegap
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
  - alert: R2MonitorJoinFull
    expr: round(max by (namespace, job) (sum without (model) (increase(r2monitor_join_evicted_total[1h])))) > 0
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: The join is at join_max_size, and dropped {{ printf (or (and (or (ge $value 100.0) (le $value -100.0)) "%.0f") "%.3g") $value | reReplaceAll "^-" "" }} records early in the last hour.
      runbook_url: docs/runbooks.md#r2monitorjoinfull
      dashboard_url: /d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}
