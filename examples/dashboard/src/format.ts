// INT64 and NUMERIC arrive as strings. Intl formats a string digit for digit, where Number() would round it.
function formatter(options: Intl.NumberFormatOptions): (value: string | number) => string {
  const { format } = new Intl.NumberFormat('en-US', options);
  return (value) => format(value as Intl.StringNumericLiteral | number);
}

const DOLLARS = { style: 'currency', currency: 'USD' } as const;

export const whole = formatter({});
export const money = formatter({ ...DOLLARS, maximumFractionDigits: 9 });
export const roughMoney = formatter({ ...DOLLARS, notation: 'compact', maximumSignificantDigits: 3 });
export const cents = formatter(DOLLARS);
export const percent = formatter({ style: 'percent', minimumFractionDigits: 1 });
export const change = formatter({ style: 'percent', minimumFractionDigits: 1, signDisplay: 'exceptZero' });

export function day(timestamp: string): string {
  return new Date(timestamp).toLocaleDateString('en-US', { month: 'short', day: 'numeric', timeZone: 'UTC' });
}

export function month(timestamp: string): string {
  return new Date(timestamp).toLocaleDateString('en-US', { month: 'short', year: 'numeric', timeZone: 'UTC' });
}

export function minute(timestamp: string): string {
  return timestamp.slice(0, 16).replace('T', ' ');
}
