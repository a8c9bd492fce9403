#!/usr/bin/env escript
%% Reads lines of a pattern and names, each in hex after an x. For each line it
%% prints "invalid", or a digit for each name: 1 if it matches as RabbitMQ
%% matches it, 0 if not, and 2 if PCRE gave up.
main([Path]) ->
    {ok, Text} = file:read_file(Path),
    [io:format("~s~n", [judge(Line)]) || Line <- binary:split(Text, <<"\n">>, [global, trim])].

%% Two optimisations are off. They should change no result, but in PCRE 8.45
%% they miss a few matches, such as that of a+(b)?+a in "aa".
judge(Line) ->
    [Source | Names] = [binary:decode_hex(Hex) || <<"x", Hex/binary>> <- binary:split(Line, <<" ">>, [global])],
    case re:compile(<<"(*NO_AUTO_POSSESS)(*NO_START_OPT)", Source/binary>>) of
        {ok, Pattern} -> [digit(re:run(Name, Pattern, [{capture, none}, report_errors])) || Name <- Names];
        {error, _} -> "invalid"
    end.

digit(nomatch) -> $0;
digit(match) -> $1;
digit({error, _}) -> $2.
