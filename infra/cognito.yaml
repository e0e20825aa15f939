AWSTemplateFormatVersion: "2010-09-09"
Description: A Cognito user pool whose people can sign in to an mcpgate gateway and its console

Parameters:
  GatewayUrl:
    Description: The gateway stack's output of this name, or settings.public_url if that is set.
    Type: String
    AllowedPattern: ^https://\S*[^\s/]$
  AdminUrl:
    Description: The gateway stack's output of this name, or settings.admin_url if that is set.
    Type: String
    AllowedPattern: ^https://\S*[^\s/]$
  AuthUrl:
    Description: The gateway stack's output of this name, or settings.auth_url if that is set. Without it GatewayUrl is taken, which is right for http-api.
    Type: String
    AllowedPattern: ^(https://\S*[^\s/])?$
    Default: ""
  CallbackUrls:
    Description: >-
      Only for MCP clients that sign in at Cognito itself, without front: their redirect URIs.
      Cognito matches them exactly, port included, and takes http only for localhost.
    Type: CommaDelimitedList
    Default: ""
  RefreshDays:
    Description: How long Cognito lets the gateway refresh a sign-in. Keep it at settings.sign_in.grant_ttl or above.
    Type: Number
    MinValue: 1
    MaxValue: 3650
    Default: 30
  DomainPrefix:
    Description: The sign-in page's host name, unique in the region. It may not contain aws, amazon or cognito.
    Type: String
    AllowedPattern: ^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$
  Stage:
    Description: With prod, the pool and its users outlive the stack.
    Type: String
    AllowedValues: [dev, prod]
    Default: dev
  Mfa:
    Description: Whether everyone must also use an authenticator app.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"

Conditions:
  IsProd: !Equals [!Ref Stage, prod]
  NeedsMfa: !Equals [!Ref Mfa, "true"]
  HasAuthUrl: !Not [!Equals [!Ref AuthUrl, ""]]
  HasDirectClients: !Not [!Equals [!Join ["", !Ref CallbackUrls], ""]]

Resources:
  Pool:
    Type: AWS::Cognito::UserPool
    DeletionPolicy: !If [IsProd, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [IsProd, Retain, Delete]
    Properties:
      UserPoolName: !Ref AWS::StackName
      UserPoolTier: ESSENTIALS # The least with managed login, which is what honours `prompt=login` and a client's `resource`.
      AdminCreateUserConfig: {AllowAdminCreateUserOnly: true}
      # Access tokens hold no email, and with email as the user name Cognito makes the name a UUID. Records would name nobody.
      UsernameConfiguration: {CaseSensitive: false}
      AutoVerifiedAttributes: [email]
      UserAttributeUpdateSettings: {AttributesRequireVerificationBeforeUpdate: [email]}
      AccountRecoverySetting:
        RecoveryMechanisms: [{Name: verified_email, Priority: 1}]
      Policies:
        PasswordPolicy: {MinimumLength: 12, TemporaryPasswordValidityDays: 7}
      MfaConfiguration: !If [NeedsMfa, "ON", OPTIONAL]
      EnabledMfas: [SOFTWARE_TOKEN_MFA]

  Domain:
    Type: AWS::Cognito::UserPoolDomain
    Properties: {UserPoolId: !Ref Pool, Domain: !Ref DomainPrefix, ManagedLoginVersion: 2}

  # Cognito grants a custom scope only if its server's identifier is the very `resource` that the client asks for.
  McpResource:
    Type: AWS::Cognito::UserPoolResourceServer
    Properties:
      UserPoolId: !Ref Pool
      Name: mcpgate
      Identifier: !Sub ${GatewayUrl}/mcp
      Scopes: [{ScopeName: call, ScopeDescription: Call tools through the gateway}]

  # Neither client has a secret: both use PKCE.
  McpClient:
    Type: AWS::Cognito::UserPoolClient
    Condition: HasDirectClients
    Properties:
      UserPoolId: !Ref Pool
      ClientName: MCP clients
      CallbackURLs: !Ref CallbackUrls
      AllowedOAuthScopes: [openid, !Sub "${McpResource}/call"]
      AllowedOAuthFlows: [code]
      AllowedOAuthFlowsUserPoolClient: true
      SupportedIdentityProviders: [COGNITO]
      ExplicitAuthFlows: [ALLOW_USER_SRP_AUTH, ALLOW_REFRESH_TOKEN_AUTH]
      WriteAttributes: [email] # The default lets people choose their preferred_username, which can name them in records.
      PreventUserExistenceErrors: ENABLED

  # The gateway's own, for its pages and for every MCP client that signs in through it.
  ConsoleClient:
    Type: AWS::Cognito::UserPoolClient
    Properties:
      UserPoolId: !Ref Pool
      ClientName: mcpgate
      CallbackURLs:
        - !If [HasAuthUrl, !Sub "${AuthUrl}/oauth/callback", !Sub "${GatewayUrl}/oauth/callback"]
        - !Sub ${AdminUrl}/me/callback
        - !Sub ${AdminUrl}/console/callback
        - !Sub ${AdminUrl}/connect/signin
      RefreshTokenValidity: !Ref RefreshDays
      TokenValidityUnits: {RefreshToken: days}
      AllowedOAuthScopes: [openid, email, profile]
      AllowedOAuthFlows: [code]
      AllowedOAuthFlowsUserPoolClient: true
      SupportedIdentityProviders: [COGNITO]
      ExplicitAuthFlows: [ALLOW_USER_SRP_AUTH, ALLOW_REFRESH_TOKEN_AUTH]
      WriteAttributes: [email]
      PreventUserExistenceErrors: ENABLED

  # Managed login shows no page for a client that has no style.
  McpStyle:
    Type: AWS::Cognito::ManagedLoginBranding
    Condition: HasDirectClients
    Properties: {UserPoolId: !Ref Pool, ClientId: !Ref McpClient, UseCognitoProvidedValues: true}
  ConsoleStyle:
    Type: AWS::Cognito::ManagedLoginBranding
    Properties: {UserPoolId: !Ref Pool, ClientId: !Ref ConsoleClient, UseCognitoProvidedValues: true}

  Admins:
    Type: AWS::Cognito::UserPoolGroup
    Properties:
      UserPoolId: !Ref Pool
      GroupName: gateway-admins
      Description: Grants nothing until an entry under operators names it.

Outputs:
  IssuerUrl:
    Description: The issuer's url in the gateway's configuration.
    Value: !GetAtt Pool.ProviderURL
  McpClientId:
    Condition: HasDirectClients
    Description: The client id to give to the MCP clients of CallbackUrls, and to list in the issuer's audiences.
    Value: !Ref McpClient
  ConsoleClientId:
    Description: The issuer's client_id.
    Value: !Ref ConsoleClient
  McpScope:
    Description: Without front, the scope to advertise in place of openid, for clients that check ID tokens. It works only for /mcp.
    Value: !Sub ${McpResource}/call
  UserPoolId:
    Description: The pool to add people to.
    Value: !Ref Pool
