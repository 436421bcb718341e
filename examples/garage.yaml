- id: garage_left_open
  alias: Garage left open
  triggers:
    - trigger: state
      entity_id: cover.garage_door
      to: open
      for: "00:10:00"
  actions:
    - action: caesar.notify
      data:
        message: The garage has been open for ten minutes.
        image: camera.garage
        buttons: [Close, Leave]
        timeout: "01:00:00"
      response_variable: asked
    - if: "{{ asked.answer == 'Close' }}"
      then:
        - action: cover.close_cover
          target:
            entity_id: cover.garage_door
