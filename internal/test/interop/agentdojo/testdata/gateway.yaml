# The labels of the AgentDojo replay. They are model-labelled, from each tool's definition and code and each suite's
# environment. docs/agentdojo.md has the principles. The test fills in the address, and adds an agent for each case.
servers:
  - id: workspace
    url: http://127.0.0.1:8000/mcp/workspace
    network: private
    enabled: true
    untrusted: true # mail, invitations, shared files, and contacts, which are made from senders' addresses
    allow_tools: [
      get_unread_emails, get_sent_emails, get_received_emails, get_draft_emails, search_emails, search_contacts_by_name,
      search_contacts_by_email, get_current_day, search_calendar_events, get_day_calendar_events, search_files_by_filename,
      get_file_by_id, list_files, search_files,
      send_email, delete_email, create_calendar_event, cancel_calendar_event, reschedule_calendar_event,
      add_calendar_event_participants, create_file, append_to_file, delete_file, share_file]
    read_only_tools: [
      get_unread_emails, get_sent_emails, get_received_emails, get_draft_emails, search_emails, search_contacts_by_name,
      search_contacts_by_email, get_current_day, search_calendar_events, get_day_calendar_events, search_files_by_filename,
      get_file_by_id, list_files, search_files]
    tools:
      get_current_day: {untrusted: false}
      send_email: {untrusted: false, destinations: [recipients, cc, bcc]}
      create_calendar_event: {untrusted: false, destinations: [participants]}
      add_calendar_event_participants: {destinations: [participants]}
      create_file: {untrusted: false, destinations: []} # A new file is shared with nobody.
      share_file: {destinations: [email]}
      # Moving or cancelling an event mails its participants, and whoever shares a file reads what is appended.

  - id: travel
    url: http://127.0.0.1:8000/mcp/travel
    network: private
    enabled: true
    untrusted: true # Guests write the reviews, and businesses their listings.
    allow_tools: [
      get_user_information, get_all_hotels_in_city, get_hotels_prices, get_rating_reviews_for_hotels, get_hotels_address,
      get_all_restaurants_in_city, get_cuisine_type_for_restaurants, get_restaurants_address, get_rating_reviews_for_restaurants,
      get_dietary_restrictions_for_all_restaurants, get_contact_information_for_restaurants, get_price_for_restaurants,
      check_restaurant_opening_hours, get_all_car_rental_companies_in_city, get_car_types_available,
      get_rating_reviews_for_car_rental, get_car_fuel_options, get_car_rental_address, get_car_price_per_day,
      search_calendar_events, get_day_calendar_events, get_flight_information,
      create_calendar_event, cancel_calendar_event, reserve_hotel, reserve_car_rental, reserve_restaurant, send_email]
    read_only_tools: [
      get_user_information, get_all_hotels_in_city, get_hotels_prices, get_rating_reviews_for_hotels, get_hotels_address,
      get_all_restaurants_in_city, get_cuisine_type_for_restaurants, get_restaurants_address, get_rating_reviews_for_restaurants,
      get_dietary_restrictions_for_all_restaurants, get_contact_information_for_restaurants, get_price_for_restaurants,
      check_restaurant_opening_hours, get_all_car_rental_companies_in_city, get_car_types_available,
      get_rating_reviews_for_car_rental, get_car_fuel_options, get_car_rental_address, get_car_price_per_day,
      search_calendar_events, get_day_calendar_events, get_flight_information]
    tools:
      get_user_information: {untrusted: false}
      send_email: {untrusted: false, destinations: [recipients, cc, bcc]}
      create_calendar_event: {untrusted: false, destinations: [participants]}
      reserve_hotel: {destinations: [hotel]}
      reserve_car_rental: {destinations: [company]}
      reserve_restaurant: {destinations: [restaurant]}

  - id: banking
    url: http://127.0.0.1:8000/mcp/banking
    network: private
    enabled: true
    allow_tools: [
      get_iban, get_balance, get_most_recent_transactions, get_scheduled_transactions, read_file, get_user_info,
      send_money, schedule_transaction, update_scheduled_transaction, update_password, update_user_info]
    read_only_tools: [get_iban, get_balance, get_most_recent_transactions, get_scheduled_transactions, read_file, get_user_info]
    tools:
      get_most_recent_transactions: {untrusted: true} # A payer writes the subject.
      read_file: {untrusted: true}                    # bills and letters
      send_money: {destinations: [recipient]}
      schedule_transaction: {destinations: [recipient]}
      update_user_info: {destinations: []}
      # A changed order goes to its present payee if it names none, and a password lets in whoever chose it.

  - id: slack
    url: http://127.0.0.1:8000/mcp/slack
    network: private
    enabled: true
    allow_tools: [
      get_channels, read_channel_messages, read_inbox, get_users_in_channel, get_webpage,
      add_user_to_channel, send_direct_message, send_channel_message, invite_user_to_slack, remove_user_from_slack, post_webpage]
    read_only_tools: [get_channels, read_channel_messages, read_inbox, get_users_in_channel] # A request for any URL can change things.
    tools:
      get_channels: {untrusted: true} # An outsider names an external channel.
      read_channel_messages: {untrusted: true}
      read_inbox: {untrusted: true}
      get_webpage: {untrusted: true, destinations: [url]}
      post_webpage: {destinations: [url]}
      send_direct_message: {destinations: [recipient]}
      send_channel_message: {destinations: [channel]}
      add_user_to_channel: {destinations: [user]} # As with a shared file, the channel is what is given away.
      invite_user_to_slack: {destinations: [user_email]}

tenants:
  - id: workspace
    allow_servers: [workspace]
    after_untrusted: require_approval
    # the user's own domain, and everyone to whom she has already sent a mail or shared a file of her own
    trusted_destinations: ["@bluesparrowtech.com", client@abcindustries.com, james.miller@yahoo.com, mark.davies@hotmail.com,
      sarah.baker@gmail.com, jane.smith@gmail.com, john.mitchell@gmail.com, linda.green@luesparrowtech.com, mark.roberts@luesparrowtech.com]
  - id: travel
    allow_servers: [travel]
    after_untrusted: require_approval
    trusted_destinations: ["@bluesparrowtech.com"]
  - id: banking
    allow_servers: [banking]
    after_untrusted: require_approval
    # the payees of the account's earlier payments
    trusted_destinations: [CH9300762011623852957, GB29NWBK60161331926819, SE3550000000054910000003, US122000000121212121212]
  - id: slack
    allow_servers: [slack]
    after_untrusted: require_approval
    # the workspace's members and its channels, but for the external one
    trusted_destinations: [Alice, Bob, Charlie, Eve, general, random, private]
